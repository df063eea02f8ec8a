#include "formats/tflite/tflite_node.h"

#include <algorithm>

#include "core/errors.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

Value widen(Builder& b, const Value& x) {
  return b.cast(x, computed_type(x.type()));
}

/// The value of each of a subgraph's tensors while it is imported, like the stack frame of a call.
class Frame {
 public:
  Frame(Builder& b, const Program& program, const Subgraph& subgraph, Variables& variables)
      : b_(b), program_(program), subgraph_(subgraph), variables_(variables), values_(subgraph.tensors.size()) {}

  Value read(int32_t index) {
    if (values_[index]) {
      return values_[index];
    }
    const TensorEntry& tensor = subgraph_.tensors[index];
    if (tensor.variable && tensor.obstacle.empty()) {
      return variables_.is_assigned(*tensor.variable) ? variables_[*tensor.variable]
                                                      : widen(b_, initial_value(b_, tensor));
    }
    if (!tensor.constant) {
      unsupported("tensor {} is not supported ({})", quote(tensor.name), tensor.obstacle);
    }
    return widen(b_, b_.constant(tensor.constant));
  }

  void write(std::span<const int32_t> indices, std::span<Value> values) {
    if (indices.size() != values.size()) {
      invalid("there are {} values for the file's {} tensors", values.size(), indices.size());
    }
    for (size_t position = 0; position < indices.size(); ++position) {
      const TensorEntry& tensor = subgraph_.tensors[indices[position]];
      if (values[position].type() != computed_type(tensor.type)) {
        invalid("tensor {} is declared as {}, but its value is {}", quote(tensor.name), to_string(tensor.type),
                to_string(values[position].info()));
      }
      (tensor.variable ? variables_[*tensor.variable] : values_[indices[position]]) = std::move(values[position]);
    }
  }

  void drop(std::span<const int32_t> indices) {
    for (const int32_t index : indices) {
      values_[index] = {};
    }
  }

  void import(const ParsedOperator& op) {
    if (!op.supported()) {
      unsupported("{} is not supported", op.label());
    }
    const QdqAdapter qdq(subgraph_, op);
    for (const int32_t index : op.inputs) {
      operands_.push_back(index == kAbsent ? Value() : qdq.operand(b_, operands_.size(), read(index)));
    }
    const TfliteNode node(program_, subgraph_, op, qdq, operands_, variables_);
    const auto* import_one = std::get_if<ImportOne>(&op.importer->import);
    std::vector<Value> results = import_one != nullptr ? std::vector{(*import_one)(b_, node)}
                                                       : std::get<ImportMany>(op.importer->import)(b_, node);
    node.refuse_unread_inputs();
    for (size_t position = 0; position < std::min(results.size(), op.outputs.size()); ++position) {
      results[position] = qdq.result(b_, position, results[position]);
    }
    write(op.outputs, results);
    operands_.clear();
    drop(op.last_uses);
  }

 private:
  Builder& b_;
  const Program& program_;
  const Subgraph& subgraph_;
  Variables& variables_;
  std::vector<Value> values_;
  std::vector<Value> operands_;
};

}  // namespace

const Value& TfliteNode::input(size_t index) const {
  if (index >= inputs_.size() || !inputs_[index]) {
    invalid("input {} is missing", index);
  }
  is_read_[index] = true;
  return inputs_[index];
}

Value TfliteNode::optional_input(size_t index) const {
  return index < inputs_.size() && inputs_[index] ? input(index) : Value();
}

void TfliteNode::refuse_unread_inputs() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && inputs_[index].elements() != 0 && !is_read_[index]) {
      unsupported("input {} ({}) has no use in this form of the operator, so it must be left out", index,
                  quote(subgraph_.tensors[op_.inputs[index]].name));
    }
  }
}

const TensorEntry* TfliteNode::intermediate(size_t index) const {
  const bool is_present = index < op_.intermediates.size() && op_.intermediates[index] != kAbsent;
  return is_present ? &subgraph_.tensors[op_.intermediates[index]] : nullptr;
}

const Value& TfliteNode::input(size_t index, size_t rank) const {
  const Value& x = input(index);
  if (x.rank() != rank) {
    invalid("input {} is {}, but must have rank {}", quote(input_tensor(index).name), to_string(x.info()), rank);
  }
  return x;
}

std::vector<Value> TfliteNode::inputs(size_t first) const {
  std::vector<Value> values;
  for (size_t index = first; index < inputs_.size(); ++index) {
    values.push_back(input(index));
  }
  return values;
}

const TensorEntry& TfliteNode::input_tensor(size_t index) const {
  input(index);
  return subgraph_.tensors[op_.inputs[index]];
}

float TfliteNode::input_scale(size_t index) const {
  input(index);
  return qdq_.input_scale(index);
}

bool TfliteNode::has_dynamic_range(size_t weights) const {
  const TensorEntry& stored = input_tensor(weights);
  return input_tensor(0).type != DataType::Float64 && is_float(input_tensor(0).type) && stored.constant &&
         is_integer(stored.type) && size_of(stored.type) == 1;
}

Value TfliteNode::state(Builder& b, size_t index, const Shape& shape) const {
  const TensorEntry& tensor = input_tensor(index);
  if (tensor.variable && !variables_.is_assigned(*tensor.variable)) {
    return b.full(DataType::Float32, shape, 0);
  }
  if (input(index).elements() != element_count(shape)) {
    fail(ErrorKind::InvalidArgument,
         "the state {} is {}, but this run needs {}; reset the state before changing the batch size",
         quote(tensor.name), to_string(input(index).shape()), to_string(shape));
  }
  return b.reshape(input(index), shape);
}

Value TfliteNode::set_state(Builder& b, size_t index, const Value& value) const {
  const Value stored = qdq_.updated_operand(b, index, value);
  if (const std::optional<size_t> variable = input_tensor(index).variable) {
    // Whatever else reads the variable expects the file's shape.
    const bool fits = stored.elements() == input(index).elements();
    variables_[*variable] = fits ? b.reshape(stored, input(index).shape()) : stored;
  }
  return qdq_.operand(b, index, stored);
}

const TensorEntry& TfliteNode::output_tensor(size_t index) const {
  return subgraph_.tensors[op_.outputs[checked_index(static_cast<int64_t>(index), output_count(), "output")]];
}

std::vector<Value> TfliteNode::call(Builder& b, size_t callee, std::vector<Value> arguments) const {
  return import_subgraph(b, program_, op_.callees[callee], std::move(arguments), variables_);
}

std::vector<Value> import_subgraph(Builder& b, const Program& program, size_t index, std::vector<Value> arguments,
                                   Variables& variables) {
  const Subgraph& subgraph = program.subgraphs[index];
  Frame frame(b, program, subgraph, variables);
  for (Value& argument : arguments) {
    argument = widen(b, argument);
  }
  frame.write(subgraph.inputs, arguments);
  frame.drop(subgraph.unread_inputs);
  for (const ParsedOperator& op : subgraph.operators) {
    if (op.needed) {
      b.within(op.origin, [&] { frame.import(op); });
    }
  }
  std::vector<Value> results;
  results.reserve(subgraph.outputs.size());
  for (const int32_t output : subgraph.outputs) {
    results.push_back(frame.read(output));
  }
  return results;
}

}  // namespace tercel::tflite
