#include "graph/custom_node.h"

#include <algorithm>
#include <array>

#include "core/errors.h"

namespace tercel {

CustomNode::Attribute CustomNode::converted(const std::string& name, const Attribute& like) const {
  static constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kKinds{
      "an integer", "a real", "a string", "a list of integers", "a list of reals", "a list of strings", "a tensor"};
  const auto found = attributes.find(name);
  if (found == attributes.end()) {
    invalid("attribute {} is missing; it must be {}", quote(name), kKinds[like.index()]);
  }
  const Attribute& value = found->second;
  const auto* integers = std::get_if<std::vector<int64_t>>(&value);
  if (std::holds_alternative<int64_t>(value) && std::holds_alternative<double>(like)) {
    return static_cast<double>(std::get<int64_t>(value));
  }
  if (integers != nullptr && std::holds_alternative<std::vector<double>>(like)) {
    return std::vector<double>(integers->begin(), integers->end());
  }
  // Both formats' readers give an empty list as one of integers.
  if (integers != nullptr && integers->empty() && std::holds_alternative<std::vector<std::string>>(like)) {
    return like;
  }
  if (value.index() != like.index()) {
    invalid("attribute {} is {}, but must be {}", quote(name), kKinds[value.index()], kKinds[like.index()]);
  }
  return value;
}

Tensor to_tensor(const ITensorHandle& values) {
  Tensor tensor(values.info().type, values.shape());
  std::copy_n(static_cast<const char*>(values.map()), tensor.byte_size(), static_cast<char*>(tensor.mutable_data()));
  return tensor;
}

std::vector<Value> apply_on_host(Builder& b, const std::vector<Value>& inputs, CustomKernel kernel) {
  CustomDescriptor custom{.kernel = std::make_shared<const CustomKernel>(std::move(kernel))};
  std::ranges::transform(inputs, std::back_inserter(custom.inputs), &Value::info);
  return b.apply_many(std::move(custom), inputs);
}

std::vector<Value> apply_custom(Builder& b, const CustomOperator& op, CustomNode node, std::vector<Value> inputs) {
  const Value absent = b.literal({DataType::Float32, {0}}, nullptr);
  for (Value& input : inputs) {
    input = input ? input : absent;
    node.inputs.push_back(input.info());
  }
  node.input_values = [&](size_t index) {
    if (index >= inputs.size()) {
      invalid("input {} is missing", index);
    }
    return to_tensor(*b.resolve(inputs[index]));
  };
  auto kernel = std::make_shared<const CustomKernel>(op.prepare(node));
  if (kernel->outputs.size() < node.output_count) {
    invalid("it lists {} outputs, but the custom operator gives {}", node.output_count, kernel->outputs.size());
  }
  if (inputs.empty()) {
    inputs.push_back(absent);  // Mutators count on a first input. The kernel does not see it.
  }
  std::vector<Value> outputs =
      b.apply_many(CustomDescriptor{.inputs = std::move(node.inputs), .kernel = std::move(kernel)}, inputs);
  outputs.resize(node.output_count);
  return outputs;
}

}  // namespace tercel
