#pragma once

#include <cstddef>
#include <optional>

#include "formats/tflite/program.h"

namespace tercel::tflite {

/// What an operator makes of integer tensors that have a scale.
enum class Scales {
  /// It computes on the reals that 8- and 16-bit tensors stand for. Wider integers are plain numbers.
  Applied,
  /// As Applied, with weights in input 1 and, from input 2 on, a bias of wider integers.
  Layer,
  /// As Converted, for the weights, biases and state of an operator that updates its variable inputs.
  Recurrent,
  /// Its results lie among its operands, so a tensor that has no scale takes that of the others.
  Shared,
  /// It copies from a table, which is dequantized only for an output of floats.
  Table,
  /// Every integer stands for a real.
  Converted,
  /// The 8- and 16-bit tensors that have a scale stand for reals, and the others are plain numbers.
  WhereGiven,
  /// It copies or reads the stored integers.
  Ignored,
};

/// Lets an importer that knows only floats take quantized tensors: it gets reals, and its results are quantized.
/// A tensor's parameters are checked here, where they are used, since files are full of ones that mean nothing.
class QuantizedStep {
 public:
  QuantizedStep(const Subgraph& subgraph, const Step& step);

  /// An input that is present, as the importer takes it.
  Value operand(Builder& b, size_t position, const Value& stored) const;

  /// The importer's result, as the output holds it.
  Value result(Builder& b, size_t position, const Value& computed) const;

  /// The same for the new value of an input that is a variable.
  Value updated_operand(Builder& b, size_t position, const Value& computed) const;

  /// The first scale of an input that is present.
  float input_scale(size_t position) const;

 private:
  bool converts_every_integer() const { return scales_ == Scales::Converted || scales_ == Scales::Recurrent; }
  bool is_plain(const TensorEntry& tensor) const;
  Value stored_form(Builder& b, const TensorEntry& tensor, const Value& computed) const;

  /// Null if the input is absent.
  const TensorEntry* input(size_t position) const;

  Quantization parameters(const TensorEntry& tensor, const Shape& shape) const;
  Quantization sum_parameters(const TensorEntry& tensor, const Shape& shape) const;
  bool holds_signed_bytes(size_t position, const Quantization& quantization) const;

  const Subgraph& subgraph_;
  const Step& step_;
  Scales scales_;
  const TensorEntry* first_scaled_ = nullptr;
  bool on_reals_ = false;
};

/// A variable tensor before it is first written: zeros, or for int8 its zero point.
Value initial_value(Builder& b, const TensorEntry& variable);

/// The file's parameters, for a tensor of any type. Nothing, if they are absent or unusable.
std::optional<Quantization> stored_quantization(const TensorEntry& tensor, ReadBudget& budget);

/// What a model's input or output stands for: the same, for the types that operators read as quantized.
std::optional<Quantization> port_quantization(const TensorEntry& tensor, ReadBudget& budget);

}  // namespace tercel::tflite
