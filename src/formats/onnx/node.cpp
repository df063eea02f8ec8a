#include "formats/onnx/node.h"

#include <algorithm>

#include "core/errors.h"
#include "core/fork.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {

Value widen(Builder& b, const Value& x) {
  return is_half(x.type()) ? b.cast(x, DataType::Float32) : x;
}

const Operator& OnnxNode::op() const {
  return *linked_.op;
}

int64_t OnnxNode::opset() const {
  return linked_.opset;
}

size_t OnnxNode::input_count() const {
  return linked_.proto->inputs.size();
}

bool OnnxNode::has_input(size_t index) const {
  return index < input_count() && (inputs_[index].tensor || inputs_[index].sequence);
}

const Operand& OnnxNode::operand(size_t index) const {
  if (!has_input(index)) {
    invalid("input {} is missing, but the operator needs it at opset {}", index, opset());
  }
  return inputs_[index];
}

const Value& OnnxNode::stored_input(size_t index) const {
  if (operand(index).sequence) {
    invalid("input {} is a sequence, but must be a tensor", quote(linked_.proto->inputs[index]));
  }
  return inputs_[index].tensor;
}

Value OnnxNode::declared_input(size_t index) const {
  const Value& x = stored_input(index);
  return builder_.cast(x, operand(index).declared_type.value_or(x.type()));
}

const Sequence& OnnxNode::sequence_input(size_t index) const {
  if (!operand(index).sequence) {
    invalid("{} is a tensor, but must be a sequence", describe_input(index));
  }
  return *inputs_[index].sequence;
}

Operands OnnxNode::take_inputs(size_t first, size_t count) const {
  const std::span taken = std::span(inputs_).subspan(first, count);
  return {std::move_iterator(taken.begin()), std::move_iterator(taken.end())};
}

Value OnnxNode::input(size_t index) const {
  return widen(builder_, stored_input(index));
}

std::vector<Value> OnnxNode::inputs() const {
  std::vector<Value> values = {input(0)};
  for (size_t index = 1; index < input_count(); ++index) {
    values.push_back(input(index));
  }
  return values;
}

Value OnnxNode::input_of_rank_at_least(size_t index, size_t rank) const {
  if (stored_input(index).rank() < rank) {
    invalid("{} must have at least {} axes", describe_input(index), rank);
  }
  return input(index);
}

Value OnnxNode::scalar_input(size_t index) const {
  if (stored_input(index).elements() != 1) {
    invalid("{} must have one element", describe_input(index));
  }
  return builder_.reshape(input(index), {});
}

std::string OnnxNode::describe_input(size_t index) const {
  const Shape& shape = stored_input(index).shape();
  return text("input {} {}", quote(linked_.proto->inputs[index]), to_string(shape));
}

std::string_view OnnxNode::input_name(size_t index) const {
  return index < input_count() ? linked_.proto->inputs[index] : "";
}

std::string_view OnnxNode::output_name(size_t index) const {
  return linked_.proto->outputs.at(index);
}

size_t OnnxNode::output_count() const {
  return linked_.outputs.size();
}

bool OnnxNode::wants_output(size_t index) const {
  return index < output_count() && linked_.outputs[index] != kNoSlot;
}

const AttributeProto* OnnxNode::find(std::string_view name) const {
  for (const Attribute& attribute : linked_.attributes) {
    if (attribute.name == name) {
      return attribute.proto;
    }
  }
  return nullptr;
}

template <typename T>
const T* OnnxNode::find_as(std::string_view name, std::string_view kind) const {
  const AttributeProto* attribute = find(name);
  if (attribute != nullptr && !std::holds_alternative<T>(attribute->value)) {
    invalid("attribute '{}' is of the wrong type; it must be {}", name, kind);
  }
  return attribute != nullptr ? &std::get<T>(attribute->value) : nullptr;
}

template <typename T>
T OnnxNode::get(std::string_view name, std::string_view kind, const std::optional<T>& fallback) const {
  if (const T* value = find_as<T>(name, kind)) {
    return *value;
  }
  if (!fallback) {
    invalid("attribute '{}' is missing; it must be {}", name, kind);
  }
  return *fallback;
}

int64_t OnnxNode::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return get(name, "an integer", fallback);
}

float OnnxNode::real(std::string_view name, std::optional<float> fallback) const {
  return get(name, "a float", fallback);
}

std::string_view OnnxNode::string(std::string_view name, std::optional<std::string_view> fallback) const {
  return get(name, "a string", fallback);
}

std::span<const int64_t> OnnxNode::integers(std::string_view name) const {
  const auto* list = find_as<std::vector<int64_t>>(name, "a list of integers");
  return list != nullptr ? *list : std::span<const int64_t>();
}

std::span<const float> OnnxNode::reals(std::string_view name) const {
  const auto* list = find_as<std::vector<float>>(name, "a list of floats");
  return list != nullptr ? *list : std::span<const float>();
}

std::span<const std::string_view> OnnxNode::strings(std::string_view name) const {
  const auto* list = find_as<std::vector<std::string_view>>(name, "a list of strings");
  return list != nullptr ? *list : std::span<const std::string_view>();
}

Value OnnxNode::tensor(std::string_view name) const {
  return import_tensor(builder_, stored_tensor(name)).tensor;
}

const StoredTensor& OnnxNode::stored_tensor(std::string_view name) const {
  const auto* tensor = find_as<StoredTensor>(name, "a tensor");
  if (tensor == nullptr || !tensor->constant) {
    invalid("attribute '{}' must be a tensor, of a type that is supported", name);
  }
  return *tensor;
}

std::vector<int64_t> OnnxNode::text_numbers(std::string_view name) const {
  std::vector<int64_t> numbers;
  for (const std::string_view string : strings(name)) {
    numbers.push_back(linked_.strings->find(string).value());
  }
  return numbers;
}

int64_t OnnxNode::text_number(std::string_view name, std::string_view fallback) const {
  return linked_.strings->find(string(name, fallback)).value();
}

std::shared_ptr<const void> OnnxNode::prepare_once(const std::function<std::shared_ptr<const void>()>& make) const {
  static constinit Mutex mutex;
  if (const std::lock_guard lock(mutex); linked_.prepared) {
    return linked_.prepared;
  }
  // Two threads may both make it, which is better than a long lock. It belongs to no session, and so to no meter.
  const MeterScope unmetered(nullptr);
  const std::shared_ptr<const void> made = make();
  const std::lock_guard lock(mutex);
  return linked_.prepared = linked_.prepared ? linked_.prepared : made;
}

void OnnxNode::refuse_choice(std::string_view name, std::span<const std::string_view> words) const {
  invalid("attribute '{}' is {}, but must be one of {}", name, quote(string(name)), join(words, quote));
}

bool OnnxNode::has_input_in_place_of(std::string_view name, size_t index) const {
  if (has_input(index) && has(name)) {
    invalid("attribute '{}' and input {} give the same parameter, so it must have only one of them", name,
            quote(input_name(index)));
  }
  return has_input(index);
}

std::vector<int64_t> OnnxNode::integers_or_input(std::string_view name, size_t index) const {
  if (has_input_in_place_of(name, index)) {
    return builder_.resolve_integers(input(index));
  }
  const std::span<const int64_t> list = integers(name);
  return {list.begin(), list.end()};
}

const Block& OnnxNode::graph(std::string_view name, size_t inputs) const {
  const auto block = std::find_if(linked_.blocks.begin(), linked_.blocks.end(),
                                  [&](const Block& candidate) { return candidate.attribute == name; });
  if (block == linked_.blocks.end() || block->inputs.size() != inputs) {
    invalid("attribute '{}' must be a graph with {} inputs", name, inputs == 0 ? "no" : std::to_string(inputs));
  }
  return *block;
}

Operands OnnxNode::import_branch(std::string_view name) const {
  return import_block(builder_, graph(name, 0), std::move(inputs_));
}

Operands OnnxNode::import_body(std::string_view name, const Operands& arguments) const {
  Operands with_captures = inputs_;
  std::ranges::copy(arguments, with_captures.begin());
  return import_block(builder_, graph(name, arguments.size()), std::move(with_captures));
}

Operands OnnxNode::import_function() const {
  return import_block(builder_, linked_.blocks.front(), std::move(inputs_));
}

Value OnnxNode::import_as(std::string_view op_type, int64_t opset, const std::vector<StandIn>& inputs) const {
  NodeProto proto;
  Operands operands;
  for (const StandIn& input : inputs) {
    proto.inputs.push_back(input_name(input.index));
    operands.emplace_back(input.value);
  }
  LinkedNode linked;
  linked.proto = &proto;
  linked.op = find_operator("", op_type, opset);
  linked.opset = opset;
  linked.attributes = linked_.attributes;
  const OnnxNode node(builder_, linked, operands);
  if (linked.op->import_one != nullptr) {
    return linked.op->import_one(builder_, node);
  }
  linked.outputs = {Slot{0}};
  return linked.op->import_many(builder_, node).front().tensor;
}

Value OnnxNode::import_as(std::string_view op_type, int64_t opset, const std::vector<StandIn>& inputs,
                          const std::vector<Setting>& attributes) const {
  std::vector<AttributeProto> protos(attributes.size());
  LinkedNode linked;
  linked.proto = linked_.proto;
  for (const auto& [name, value] : attributes) {
    AttributeProto& proto = protos[linked.attributes.size()];
    std::visit([&](auto number) { proto.value = number; }, value);
    linked.attributes.push_back({name, &proto});
  }
  return OnnxNode(builder_, linked, inputs_).import_as(op_type, opset, inputs);
}

}  // namespace tercel::onnx
