#pragma once

// Quantized TFLite operators are imported in QDQ form. TFLite keeps the scale and zero point with each tensor, and has
// one operator code for floats and integers alike. Importers here know only floats, so each quantized input is wrapped
// in a Dequantize, and each quantized output in a Quantize. An int8 CONV_2D becomes
//
//   Quantize(Convolution(Dequantize(x), Dequantize(weights), Dequantize(bias)))
//
// which IntegerArithmeticMutator later fuses into one integer operation. But not every integer with a scale is to be
// dequantized (RESHAPE just moves them), so each importer declares a policy: its `Scales`.

#include <cstddef>
#include <optional>

#include "formats/tflite/program.h"

namespace tercel::tflite {

/// How an operator treats integer tensors that have a scale.
enum class Scales {
  /// 8- and 16-bit tensors are dequantized, if any has a scale or some operand is a float. Wider ones are not. As ADD.
  Applied,
  /// 8- and 16-bit tensors are always dequantized, and so is a bias of wider integers, from input 2 on. Input 1 is the
  /// weights. As CONV_2D.
  Layer,
  /// Like Converted, for the weights, biases and state of an operator that updates its variable inputs. As LSTM.
  Recurrent,
  /// Its results lie within the range of its operands, so a tensor with no scale borrows another's. As MAX_POOL_2D.
  Shared,
  /// It copies from a table, which is dequantized only if the output is a float. As GATHER.
  Table,
  /// Integers of every width are dequantized or quantized. As DEQUANTIZE.
  Converted,
  /// 8- and 16-bit tensors are dequantized if they have a scale, and the others stay integers. For custom operators.
  WhereGiven,
  /// It works on the stored integers. As RESHAPE.
  Ignored,
};

/// Dequantizes one operator's inputs and quantizes its outputs, as its `Scales` says. A tensor's parameters are checked
/// here, where they are used, and not at load time, since files are full of meaningless ones.
class QdqAdapter {
 public:
  QdqAdapter(const Subgraph& subgraph, const ParsedOperator& op);

  /// An input that is present, dequantized if it should be.
  Value operand(Builder& b, size_t position, const Value& stored) const;

  /// The importer's result, quantized if the output is.
  Value result(Builder& b, size_t position, const Value& computed) const;

  /// The same for the new value of an input that is a variable.
  Value updated_operand(Builder& b, size_t position, const Value& computed) const;

  /// The first scale of an input that is present.
  float input_scale(size_t position) const;

 private:
  bool converts_every_integer() const { return scales_ == Scales::Converted || scales_ == Scales::Recurrent; }
  bool stays_as_stored(const TensorEntry& tensor) const;
  Value quantized_for(Builder& b, const TensorEntry& tensor, const Value& computed) const;

  /// Null if the input is absent.
  const TensorEntry* input(size_t position) const;

  Quantization parameters(const TensorEntry& tensor, const Shape& shape) const;
  Quantization accumulator_parameters(const TensorEntry& tensor, const Shape& shape) const;
  bool holds_signed_bytes(size_t position, const Quantization& quantization) const;

  const Subgraph& subgraph_;
  const ParsedOperator& op_;
  Scales scales_;
  const TensorEntry* first_scaled_ = nullptr;
  bool dequantizes_ = false;
};

/// A variable tensor before it is first written: zeros, or for int8 its zero point.
Value initial_value(Builder& b, const TensorEntry& variable);

/// The file's parameters, for a tensor of any type. Nothing, if they are absent or unusable.
std::optional<Quantization> stored_quantization(const TensorEntry& tensor, ReadBudget& budget);

/// The same for a model's input or output, which counts as quantized only if it has 8 or 16 bits.
std::optional<Quantization> port_quantization(const TensorEntry& tensor, ReadBudget& budget);

}  // namespace tercel::tflite
