#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "formats/tflite/operators/qdq_adapter.h"
#include "formats/tflite/program.h"
#include "formats/tflite/variables.h"

namespace tercel::tflite {

/// An operator as its importer sees it. Half-precision and quantized inputs have become float32.
class TfliteNode {
 public:
  TfliteNode(const Program& program, const Subgraph& subgraph, const ParsedOperator& op, const QdqAdapter& qdq,
             std::span<const Value> inputs, Variables& variables)
      : program_(program),
        subgraph_(subgraph),
        op_(op),
        qdq_(qdq),
        inputs_(inputs),
        variables_(variables),
        is_read_(inputs.size()) {}

  /// Includes optional inputs that are absent.
  size_t input_count() const { return inputs_.size(); }

  /// Throws if the input is absent, or does not have the rank asked for.
  const Value& input(size_t index) const;
  const Value& input(size_t index, size_t rank) const;

  /// Empty if the input is absent.
  Value optional_input(size_t index) const;

  /// The inputs from `first` on. Throws if one is absent.
  std::vector<Value> inputs(size_t first = 0) const;

  /// These throw if the input is absent.
  const TensorEntry& input_tensor(size_t index) const;
  float input_scale(size_t index) const;

  /// Whether the operator is a dynamic-range (hybrid) one: it takes floats in input 0, and quantized constants in input
  /// `weights`. That is how a file lets a product round its input to 8 bits.
  bool has_dynamic_range(size_t weights) const;

  /// After the import: throws if an input has elements, and the importer never asked for it.
  void refuse_unread_inputs() const;

  /// Null if there is none.
  const TensorEntry* intermediate(size_t index) const;

  /// At least one, unless the operator is run only for what it does to the state.
  size_t output_count() const { return op_.outputs.size(); }

  /// As the file declares it. Throws if there is no such output.
  const TensorEntry& output_tensor(size_t index) const;
  DataType output_type(size_t index = 0) const { return output_tensor(index).type; }

  template <typename Options>
  const Options& options() const {
    if constexpr (schema::BuiltinOptions2Traits<Options>::enum_value != schema::BuiltinOptions2::NONE) {
      return or_defaults(op_.table->builtin_options_2_as<Options>());
    } else {
      return or_defaults(op_.table->builtin_options_as<Options>());
    }
  }

  std::span<const std::byte> custom_options() const { return op_.custom_options; }

  /// For `custom_importer()`.
  const CustomOperator& custom_operator() const { return *op_.custom; }

  /// An input that holds a recurrent operator's state, in this shape. A variable starts as zeros of any shape.
  Value state(Builder& b, size_t index, const Shape& shape) const;

  /// Updates that input, if it is a variable. Returns the value as the variable holds it, which may round it.
  Value set_state(Builder& b, size_t index, const Value& value) const;

  Variables& variables() const { return variables_; }

  /// For an operator that has a `ParsedOperator::variable`.
  size_t own_variable() const { return op_.variable.value(); }

  const Program& program() const { return program_; }
  std::span<const size_t> callees() const { return op_.callees; }

  /// Inlines one of the operator's `callees`.
  std::vector<Value> call(Builder& b, size_t callee, std::vector<Value> arguments) const;

 private:
  const Program& program_;
  const Subgraph& subgraph_;
  const ParsedOperator& op_;
  const QdqAdapter& qdq_;
  std::span<const Value> inputs_;
  Variables& variables_;
  mutable std::vector<bool> is_read_;
};

/// Adds a subgraph's operators to the builder, and returns its outputs with half precision still widened.
std::vector<Value> import_subgraph(Builder& b, const Program& program, size_t index, std::vector<Value> arguments,
                                   Variables& variables);

}  // namespace tercel::tflite
