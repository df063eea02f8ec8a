#include "formats/onnx/custom_operators.h"

#include <algorithm>

#include "graph/custom_node.h"

namespace tercel::onnx {
namespace {

/// Gives nothing for graphs, and for tensors of types that Tercel lacks. The linker has already refused the model if
/// such an attribute could affect the result.
struct ToCustomAttribute {
  using Result = std::optional<CustomNode::Attribute>;

  Result operator()(int64_t integer) const { return integer; }
  Result operator()(float real) const { return double{real}; }
  Result operator()(std::string_view string) const { return std::string(string); }
  Result operator()(const std::vector<int64_t>& integers) const { return integers; }
  Result operator()(const std::vector<float>& reals) const { return list_of<double>(reals); }
  Result operator()(const std::vector<std::string_view>& strings) const { return list_of<std::string>(strings); }
  Result operator()(const StoredTensor& tensor) const {
    return tensor.constant ? Result(to_tensor(*tensor.constant->read())) : std::nullopt;
  }
  Result operator()(const auto& /*other*/) const { return std::nullopt; }

  template <typename T>
  static Result list_of(const auto& items) {
    return items.empty() ? Result(std::vector<int64_t>()) : Result(std::vector<T>(items.begin(), items.end()));
  }
};

}  // namespace

const CustomOperator* find_custom_operator(std::span<const CustomOperator> operators, const NodeProto& node) {
  const auto found = std::ranges::find_if(operators, [&](const CustomOperator& op) {
    return op.name == node.op_type && (op.domain == "ai.onnx" ? "" : op.domain) == node.domain;
  });
  return found == operators.end() ? nullptr : &*found;
}

Operands import_custom(Builder& b, const LinkedNode& linked, const OnnxNode& node) {
  CustomNode custom{.inputs = {}, .output_count = node.output_count()};
  for (const Attribute& attribute : linked.attributes) {
    if (auto value = std::visit(ToCustomAttribute(), attribute.proto->value)) {
      custom.attributes.emplace(attribute.name, *std::move(value));
    }
  }
  std::vector<Value> inputs(node.input_count());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (node.holds_strings(index) || (node.has_input(index) && node.operand(index).keys)) {
      unsupported("input {} is not a tensor of numbers, as a custom operator needs", quote(node.input_name(index)));
    }
    inputs[index] = node.optional_input(index);
  }
  const std::vector<Value> outputs = apply_custom(b, *linked.custom, std::move(custom), std::move(inputs));
  return {outputs.begin(), outputs.end()};
}

}  // namespace tercel::onnx
