#include "formats/onnx/growing/growth.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

const GrowthRule* find_growth_rule(const LinkedNode& linked) {
  // An operator of another domain may share a standard one's name, and not its meaning.
  const std::string_view name = linked.op->name;
  if (linked.op != find_operator("", name, linked.opset) && name != "GroupQueryAttention") {
    return nullptr;
  }
  for (const auto& family : {attention_growth_rules(), arithmetic_growth_rules(), movement_growth_rules()}) {
    const auto rule = std::ranges::find_if(family, [&](const GrowthRule& own) { return is_among(name, own.names); });
    if (rule != family.end()) {
      return &*rule;
    }
  }
  return nullptr;
}

Operands import_by_rule(Builder& b, const LinkedNode& linked, GrowingNode& node) {
  if (linked.op != nullptr) {
    if (std::optional<Operands> sizes = import_size_arithmetic(b, node)) {
      return std::move(*sizes);
    }
    if (const GrowthRule* rule = find_growth_rule(linked)) {
      return rule->import(b, node);
    }
  }
  node.require(!node.has_growing_tensor(), "cannot work on a padded tensor");
  return node.import_plainly();  // Sizes are data like any other.
}

}  // namespace

int64_t Linear::at(int64_t length) const {
  return checked_add(checked_mul(slope, length), offset);
}

Linear Linear::operator+(const Linear& other) const {
  return {checked_add(slope, other.slope), checked_add(offset, other.offset)};
}

Linear Linear::operator-(const Linear& other) const {
  return *this + Linear{checked_mul(other.slope, -1), checked_mul(other.offset, -1)};
}

Value Length::now(Builder& b, const Linear& x) const {
  const auto scalar = [&](int64_t value) { return b.literal({DataType::Int64, {}}, &value); };
  if (x.slope == 0) {
    return scalar(x.offset);
  }
  const Value multiple = x.slope == 1 ? value_ : b.mul(value_, scalar(x.slope));
  return x.offset == 0 ? multiple : b.add(multiple, scalar(x.offset));
}

std::optional<bool> Length::compare_at_most(const Linear& a, const Linear& b) const {
  const bool at_first = a.at(range_.least) <= b.at(range_.least);
  return at_first == (at_capacity(a) <= at_capacity(b)) ? std::optional(at_first) : std::nullopt;
}

bool Length::is_at_most(const Linear& a, const Linear& b) const {
  if (const std::optional<bool> answer = compare_at_most(a, b)) {
    return *answer;
  }
  const auto holds = [&](int64_t length) { return a.at(length) <= b.at(length); };
  int64_t same = range_.least;
  for (int64_t other = range_.capacity; other - same > 1;) {
    const int64_t middle = same + (other - same) / 2;
    (holds(middle) == holds(same) ? same : other) = middle;
  }
  throw NeedsExactLength{text("the model changes its course after a length of {}", same), same};
}

Operand growing_operand(std::shared_ptr<const Length> length, GrowingValue input) {
  Operand operand = std::move(input.value);
  if (input.growing) {
    operand.growth = std::make_shared<Growth>(Growth{std::move(length), input.growing, std::move(input.pitch), true});
  }
  return operand;
}

Value sizes_at(Builder& b, std::span<const Linear> sizes, int64_t length, const TensorInfo& info) {
  std::vector<int64_t> values;
  for (const Linear& size : sizes) {
    values.push_back(size.at(length));
  }
  return b.cast(b.literal({DataType::Int64, info.shape}, values.data()), info.type);
}

GrowingValue padded_value(Builder& b, const Operand& operand) {
  const Value& x = operand.tensor;
  if (!operand.growth) {
    return {x};
  }
  const Growth& growth = *operand.growth;
  if (!growth.axis) {
    std::vector<Value> elements;
    elements.reserve(growth.sizes.size());
    for (const Linear& size : growth.sizes) {
      elements.push_back(b.reshape(growth.length->now(b, size), {1}));
    }
    return {b.cast(b.reshape(b.concat(std::move(elements), 0), x.shape()), x.type())};
  }
  if (!growth.pitch) {
    return {x, growth.axis};
  }
  // Only now, so that a copy is not carried across the graph breaks before its first use.
  const CacheUpdateDescriptor pad{.axis = growth.axis->axis, .extent = x.shape()[growth.axis->axis]};
  return {b.apply(pad, {x, {}, {}, growth.length->now(b, {1, growth.axis->offset}), {}, growth.pitch}), growth.axis};
}

Operands import_growing_node(Builder& b, const LinkedNode& linked, Operands& inputs) {
  const bool only_passes_on =
      linked.op == &function_call_operator() || (linked.op != nullptr && is_among(linked.op->name, "Identity If"));
  if (only_passes_on) {
    if (linked.op->name == "If") {
      const GrowingValue condition = padded_value(b, inputs.at(0));
      if (condition.growing) {
        throw NeedsExactLength{text("the condition of {} grows", to_string(linked.origin))};
      }
      inputs[0] = condition.value;
    }
    return import_operator(b, linked, inputs);
  }
  const Operand& first = *std::ranges::find_if(inputs, [](const Operand& input) { return input.growth != nullptr; });
  GrowingNode node(b, linked, inputs, first.growth->length);
  try {
    return import_by_rule(b, linked, node);
  } catch (const Error& error) {
    // It speaks of shapes at the capacity. If it is true of the real ones, the exact import will say so.
    node.require(error.kind() != ErrorKind::InvalidModel && error.kind() != ErrorKind::Unsupported,
                 "does not take the shapes at the capacity");
    throw;
  }
}

}  // namespace tercel::onnx
