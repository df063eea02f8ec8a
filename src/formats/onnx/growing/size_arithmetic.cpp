// Arithmetic on sizes, as exporters write it: Shape, Gather, Add, Unsqueeze, Concat. Each of these keeps a linear
// function of the length linear, and a line is known from two points. So the operator's own importer is folded at both
// ends of the range. With a range of 1 to 256, Add(L, 3) gives 4 and 259, which is L + 3.

#include <algorithm>
#include <cstdlib>

#include "formats/onnx/element_codes.h"
#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

// Sizes and their factors stay below this, so that no step wraps around, in 32 bits or in 64.
constexpr int64_t kLargestSize = int64_t{1} << 31;
constexpr int64_t kMostSizes = 64;

bool is_small(int64_t value) {
  return value > -kLargestSize && value < kLargestSize;
}

/// Whether each of the first input's sizes stays on one side of the second's, or equal to it, throughout the range.
bool keeps_order(const GrowingNode& node) {
  const std::vector<Linear> a = node.sizes(0);
  const std::vector<Linear> b = node.sizes(1);
  if (a.size() != 1 && b.size() != 1 && node.stored_input(0).shape() != node.stored_input(1).shape()) {
    return false;
  }
  for (size_t index = 0; index < std::max(a.size(), b.size()); ++index) {
    const Linear& left = a[index % a.size()];
    const Linear& right = b[index % b.size()];
    if (!node.length().compare_at_most(left, right) || !node.length().compare_at_most(right, left)) {
      return false;
    }
  }
  return true;
}

bool is_linear(const GrowingNode& node) {
  const std::string_view name = node.op().name;
  const auto only_first_varies = [&] {
    for (size_t index = 1; index < node.input_count(); ++index) {
      if (node.growth(index) != nullptr) {
        return false;
      }
    }
    return true;
  };
  if (is_among(name, "Expand Flatten Gather Reshape Slice Split Squeeze Transpose Unsqueeze")) {
    return only_first_varies();
  }
  if (is_among(name, "Equal Greater GreaterOrEqual Less LessOrEqual Max Min")) {
    return node.input_count() == 2 && node.stored_input(0).elements() != 0 && node.stored_input(1).elements() != 0 &&
           keeps_order(node);
  }
  if (name == "Mul") {
    const size_t factor = node.growth(0) == nullptr ? 0 : 1;
    return std::ranges::all_of(node.sizes(factor), [](const Linear& x) { return x.slope == 0 && is_small(x.offset); });
  }
  if (name == "Cast") {
    const std::optional<DataType> type = find_data_type(node.integer("to"));
    return type == DataType::Int64 || type == DataType::Int32;
  }
  return is_among(name, "Add Concat Neg Sub Where");  // The condition is a bool, and so never varies.
}

}  // namespace

std::optional<Operands> import_size_arithmetic(Builder& b, GrowingNode& node) {
  for (size_t index = 0; index < node.input_count(); ++index) {
    if (node.has_input(index) &&
        (node.operand(index).sequence || !node.is_known(index) || node.stored_input(index).elements() > kMostSizes)) {
      return std::nullopt;
    }
  }
  if (!is_linear(node)) {
    return std::nullopt;
  }
  const auto import_at = [&](int64_t length) {
    for (size_t index = 0; index < node.input_count(); ++index) {
      node.fix_sizes(index, length);
    }
    return node.import_plainly();
  };
  const auto [least, capacity] = node.length().range();
  const Operands first = import_at(least);
  Operands results = import_at(capacity);
  for (size_t output = 0; output < results.size(); ++output) {
    const Value& result = results[output].tensor;
    node.require(result.is_constant() && first[output].tensor.is_constant(), "is not folded");
    const std::vector<int64_t> starts = b.resolve_integers(first[output].tensor);
    const std::vector<int64_t> ends = b.resolve_integers(result);
    std::vector<Linear> sizes;
    for (size_t index = 0; index < ends.size(); ++index) {
      const bool varies = starts[index] != ends[index];
      node.require(!varies || (is_small(starts[index]) && is_small(ends[index])), "gives too large a size");
      const int64_t slope = varies ? (ends[index] - starts[index]) / (capacity - least) : 0;
      sizes.push_back({slope, ends[index] - slope * capacity});
      node.require(sizes.back().at(least) == starts[index], "gives a size that does not follow the length");
    }
    results[output] = node.with_sizes(std::move(results[output]), std::move(sizes));
  }
  return results;
}

}  // namespace tercel::onnx
