// Branches, function calls, sequences and optionals. All are settled while importing, and leave no operation behind.
// An If on run-time data is a graph break, after which only the branch taken is imported.

#include <algorithm>

#include "core/errors.h"
#include "core/limits.h"
#include "formats/onnx/declared_types.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

Operands import_identity(Builder& /*b*/, const OnnxNode& node) {
  const bool is_empty_optional = !node.has_input(0) && !node.input_name(0).empty();
  return {is_empty_optional ? Operand() : node.operand(0)};
}

/// An optional is its element, or else an absent operand.
Operands import_optional(Builder& /*b*/, const OnnxNode& node) {
  return {node.has_input(0) ? node.operand(0) : Operand()};
}

Value import_optional_has_element(Builder& b, const OnnxNode& node) {
  return b.scalar(DataType::Bool, node.has_input(0) ? 1 : 0);
}

Operands import_optional_get_element(Builder& /*b*/, const OnnxNode& node) {
  if (!node.has_input(0)) {
    invalid("the optional {} is empty", quote(node.input_name(0)));
  }
  return {node.operand(0)};
}

Operands import_if(Builder& b, const OnnxNode& node) {
  const bool condition = b.resolve_integer(node.input(0)) != 0;
  return node.import_branch(condition ? "then_branch" : "else_branch");
}

Operands import_call(Builder& /*b*/, const OnnxNode& node) {
  return node.import_function();
}

Operands import_sequence_empty(Builder& /*b*/, const OnnxNode& /*node*/) {
  return {Operand(Sequence({}))};
}

Operands import_sequence_construct(Builder& /*b*/, const OnnxNode& node) {
  return {Operand(Sequence(node.inputs()))};
}

Value import_sequence_length(Builder& b, const OnnxNode& node) {
  return b.scalar(DataType::Int64, static_cast<double>(node.sequence_input(0).size()));
}

Value import_sequence_at(Builder& b, const OnnxNode& node) {
  return node.sequence_input(0).at(b, node.scalar_input(1));
}

Operands import_sequence_insert(Builder& b, const OnnxNode& node) {
  return {Operand(node.sequence_input(0).with(b, node.input(1), node.optional_input(2)))};
}

Operands import_sequence_erase(Builder& b, const OnnxNode& node) {
  return {Operand(node.sequence_input(0).without(b, node.optional_input(1)))};
}

/// The parts of one size that `x` divides into, as a stack.
Value stacked_parts(Builder& b, const Value& x, size_t axis, int64_t size, bool keeps_axis) {
  Shape shape = x.shape();
  shape[axis] /= size;
  if (keeps_axis) {
    shape.insert(axis + 1, size);
  }
  return b.move_axis(b.reshape(x, shape), static_cast<int64_t>(axis), 0);
}

Operands import_split_to_sequence(Builder& b, const OnnxNode& node) {
  // A few parts, such as queries, keys and values, are best as views. Many are most likely a loop's steps.
  constexpr int64_t kMostSeparateParts = 16;
  const Value x = node.input(0);
  const Value split = node.optional_input(1);
  const int64_t axis = node.integer("axis", 0);
  if (split && split.rank() > 0) {
    const std::vector<int64_t> sizes = b.resolve_integers(split);
    return {Operand(Sequence(sizes.empty() ? std::vector<Value>() : b.split(x, axis, sizes)))};
  }
  const int64_t extent = x.extent(axis);
  const int64_t size = split ? b.resolve_integer(split) : 1;
  // The standard ignores keepdims beside a size, but PyTorch writes `unbind` so, and ONNX Runtime heeds it.
  const bool keeps_axis = size != 1 || node.flag("keepdims", true);
  if (size >= 1 && extent % size == 0 && extent / size > kMostSeparateParts && x.rank() < kMaxRank) {
    return {Operand(Sequence::of_stacks(b, {stacked_parts(b, x, normalize_axis(axis, x.rank()), size, keeps_axis)}))};
  }
  if (size < 1 || extent / size > kMaxSequenceLength) {
    invalid("parts of {} must be positive and divide {} within the limit of {} parts", size, node.describe_input(0),
            kMaxSequenceLength);
  }
  std::vector<int64_t> sizes;
  for (int64_t left = extent; left > 0; left -= size) {
    sizes.push_back(std::min(size, left));
  }
  std::vector<Value> parts = sizes.empty() ? std::vector<Value>() : b.split(x, axis, sizes);
  for (Value& part : parts) {
    part = keeps_axis ? part : b.squeeze(part, Shape{axis});
  }
  return {Operand(Sequence(std::move(parts)))};
}

Value import_concat_from_sequence(Builder& b, const OnnxNode& node) {
  return node.sequence_input(0).joined(b, node.integer("axis"), node.flag("new_axis"));
}

/// The items may differ in shape, so each gets a copy of the body.
Operands import_sequence_map(Builder& b, const OnnxNode& node) {
  const int64_t length = node.sequence_input(0).size();
  std::vector<std::vector<Value>> sequences(node.output_count());
  std::vector<std::optional<DataType>> types(node.output_count());
  for (int64_t item = 0; item < length; ++item) {
    const Value position = b.scalar(DataType::Int64, static_cast<double>(item));
    const Builder::Repeat step(b, position);
    Operands arguments;
    for (size_t index = 0; index < node.input_count(); ++index) {
      const Operand& given = node.operand(index);
      if (given.sequence && given.sequence->size() != length) {
        invalid("its sequences have {} and {} tensors, but must be of one length", length, given.sequence->size());
      }
      arguments.push_back(given.sequence ? Operand(given.sequence->at(b, position)) : given);
      declare_type(arguments.back(), given.declared_type);
    }
    const Operands results = node.import_body("body", arguments);
    for (size_t index = 0; index < sequences.size(); ++index) {
      if (index >= results.size() || !results[index].tensor) {
        invalid("its body must give a tensor for each of the {} outputs", sequences.size());
      }
      sequences[index].push_back(results[index].tensor);
      types[index] = results[index].type();
    }
  }
  Operands outputs;
  for (size_t index = 0; index < sequences.size(); ++index) {
    declare_type(outputs.emplace_back(Sequence(std::move(sequences[index]))), types[index]);
  }
  return outputs;
}

constexpr Operator kControlOperators[] = {
    {"ConcatFromSequence",
     import_concat_from_sequence,
     {.attributes = "axis:int new_axis:flag", .elements = Elements::Moved}},
    {"Identity", import_identity, {.elements = Elements::Maps}},
    {"If",
     import_if,
     {.outputs = kAnyNumber, .attributes = "else_branch:graph then_branch:graph", .elements = Elements::Maps}},
    {"Optional", import_optional, {.elements = Elements::Known}},
    {"OptionalGetElement", import_optional_get_element, {.elements = Elements::Known}},
    {"OptionalHasElement", import_optional_has_element, {.elements = Elements::Known}},
    {"SequenceAt", import_sequence_at, {.inputs = 2, .elements = Elements::Moved}},
    {"SequenceConstruct", import_sequence_construct, {.inputs = kAnyNumber, .elements = Elements::Moved}},
    {"SequenceEmpty", import_sequence_empty, {.inputs = 0, .attributes = "dtype:type"}},
    {"SequenceErase", import_sequence_erase, {.inputs = 2, .elements = Elements::Moved}},
    {"SequenceInsert", import_sequence_insert, {.inputs = 3, .elements = Elements::Moved}},
    {"SequenceLength", import_sequence_length, {.elements = Elements::Known}},
    {"SequenceMap",
     import_sequence_map,
     {.inputs = kAnyNumber, .outputs = kAnyNumber, .attributes = "body:graph", .elements = Elements::Known}},
    {"SplitToSequence",
     import_split_to_sequence,
     {.inputs = 2, .attributes = "axis:int keepdims:flag", .elements = Elements::Moved}},
};

}  // namespace

std::span<const Operator> control_operators() {
  return kControlOperators;
}

const Operator& function_call_operator() {
  static constexpr Operator kCall("function", import_call, {.elements = Elements::Maps});
  return kCall;
}

}  // namespace tercel::onnx
