#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "formats/tflite/program.h"

namespace tercel::tflite {

/// An operator as its importer sees it. Half-precision and quantized inputs have become float32.
class TfliteNode {
 public:
  TfliteNode(const Program& program, const Subgraph& subgraph, const Step& step, std::span<const Value> inputs)
      : program_(program), subgraph_(subgraph), step_(step), inputs_(inputs) {}

  /// Throws if the input is absent, or has not the rank asked for.
  const Value& input(size_t index) const;
  const Value& input(size_t index, size_t rank) const;

  /// Empty if the input is absent.
  Value optional_input(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }

  /// The inputs from `first` on. Throws if one is absent.
  std::vector<Value> inputs(size_t first = 0) const;

  /// For an input that is present.
  const TensorEntry& input_tensor(size_t index) const { return subgraph_.tensors[step_.inputs[index]]; }

  /// At least one.
  size_t output_count() const { return step_.outputs.size(); }

  /// As the file declares it. Throws if there is no such output.
  DataType output_type(size_t index = 0) const;

  template <typename Options>
  const Options& options() const {
    return or_defaults(step_.table->builtin_options_as<Options>());
  }

  std::span<const std::byte> custom_options() const { return step_.custom_options; }

  /// Imports one of the step's callees in place of the operator.
  std::vector<Value> call(Builder& b, size_t callee, std::vector<Value> arguments) const;

 private:
  const Program& program_;
  const Subgraph& subgraph_;
  const Step& step_;
  std::span<const Value> inputs_;
};

/// Adds a subgraph's operators to the builder, and returns its outputs with half precision still widened.
std::vector<Value> import_subgraph(Builder& b, const Program& program, size_t index, std::vector<Value> arguments);

}  // namespace tercel::tflite
