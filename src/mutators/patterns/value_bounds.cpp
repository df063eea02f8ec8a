#include "mutators/patterns/value_bounds.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "core/element_types.h"
#include "mutators/matching.h"
#include "mutators/patterns/pattern.h"

namespace tercel {
namespace {

// Bounds the recursion. A mask is made in fewer steps.
constexpr int kMaxBoundsDepth = 32;

/// Holds no number, so the hull of it and any bounds is those bounds.
constexpr Bounds kEmptyBounds{Bounds().high, Bounds().low};

/// For a function that is monotonic in each operand. Rounding is monotonic too, so float32 bounds are exact.
template <typename Function>
Bounds at_corners(Bounds a, Bounds b, Function function) {
  Bounds result = kEmptyBounds;
  for (const float corner :
       {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)}) {
    result = hull(result, std::isnan(corner) ? Bounds() : Bounds{corner, corner});
  }
  return result;
}

Bounds bounds_of_type(DataType type) {
  if (type == DataType::Bool) {
    return {0, 1};
  }
  const float limit = std::ldexp(1.0F, static_cast<int>(8 * size_of(type)));
  return is_integer(type) ? Bounds{-limit, limit} : Bounds();
}

/// where(bool(x), fill, x), as Hugging Face's models make a mask of integer flags. Only the zeros of x get through.
bool fills_all_but_zeros(const Graph& graph, const Node& node) {
  using namespace pattern;
  static constexpr Variable x;
  static constexpr Variable fill;
  static constexpr Pattern kFilled = select(operation<CastDescriptor>(x), fill, x);
  return kFilled.match(graph, node).has_value();
}

}  // namespace

Bounds hull(Bounds a, Bounds b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Bounds operator+(Bounds a, Bounds b) {
  return at_corners(a, b, std::plus());
}

Bounds BoundsAnalysis::of(ValueId value, int depth) {
  const auto found = known_.find(value);
  return found != known_.end() ? found->second : known_.emplace(value, derive(value, depth)).first->second;
}

Bounds BoundsAnalysis::derive(ValueId value, int depth) {
  const DataType type = graph_.info(value).type;
  const bool is_float32 = type == DataType::Float32;
  Bounds result = kEmptyBounds;
  if (graph_.constant(value) && is_float32) {
    const Constant::Values values = graph_.constant(value)->read();
    for (const float number : std::span(values->data<float>(), static_cast<size_t>(values->info().elements()))) {
      result = std::isnan(number) ? result : hull(result, {number, number});
    }
    return result.low <= result.high ? result : Bounds();
  }
  const Node* node = depth < kMaxBoundsDepth ? graph_.producer(value) : nullptr;
  if (node == nullptr) {
    return bounds_of_type(type);
  }
  const auto input = [&](size_t index) { return of(node->inputs[index], depth + 1); };
  if (fills_all_but_zeros(graph_, *node)) {
    return hull(input(1), {0, 0});
  }
  // A maximum of no elements is not one of its inputs, so operations that compare are left out.
  if (const OperationProperties properties = node->descriptor.properties();
      !properties.moved_inputs.empty() && !properties.compares && graph_.info(node->outputs[0]).type == type) {
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      const bool is_moved = properties.moved_inputs.contains(index) && node->inputs[index] != kNoValue;
      result = is_moved ? hull(result, input(index)) : result;
    }
    return result;
  }
  if (node->as<CastDescriptor>() && (is_float32 || graph_.info(node->inputs[0]).type == DataType::Bool)) {
    return input(0);
  }
  if (is_float32 && is(node, BinaryOperation::Add)) {
    return input(0) + input(1);
  }
  if (is_float32 && is(node, BinaryOperation::Sub)) {
    return at_corners(input(0), input(1), std::minus());
  }
  if (is_float32 && is(node, BinaryOperation::Mul)) {
    return at_corners(input(0), input(1), std::multiplies());
  }
  return bounds_of_type(type);
}

}  // namespace tercel
