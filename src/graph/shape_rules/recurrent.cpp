#include "graph/definitions/requantize.h"
#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

void expect_float_function(const ElementwiseUnaryDescriptor& activation) {
  if (activation.operation == UnaryOperation::LogicalNot) {
    invalid("an activation must be a function of floats");
  }
}

void expect_clip(float bound) {
  if (!(bound >= 0)) {
    invalid("the clip is {}, but must not be negative", bound);
  }
}

/// Checks x and the lengths, and returns the number of units.
int64_t recurrent_units(const Recurrence& recurrence, int64_t gates, const Operands& in) {
  expect_float_function(recurrence.gate_activation);
  expect_float_function(recurrence.candidate_activation);
  expect_clip(recurrence.clip);
  const TensorInfo& x = in.of_type(0, kFloats);
  expect_rank(x, 3, "input of a recurrence");
  if (x.channels() == 0 || x.channels() % gates != 0) {
    invalid("the last axis of {} must hold {} gates of equal size", to_string(x.shape), gates);
  }
  in.expect_optional(Recurrence::kLengthsInput, "sequence lengths", {DataType::Int64, {x.shape[1]}});
  return x.channels() / gates;
}

/// Checks a matrix against what it must be, or must be widened to.
void expect_matrix(const Operands& in, size_t input, const std::optional<WeightCompression>& compression,
                   size_t scales_input, std::string_view role, const TensorInfo& expected) {
  if (!compression) {
    in.expect(input, role, expected);
    return;
  }
  std::vector operands{&in[input], in.optional(scales_input), in.optional(scales_input + 1)};
  while (operands.back() == nullptr) {
    operands.pop_back();
  }
  const TensorInfo widened = infer_outputs(DecompressDescriptor{.compression = *compression}, operands).front();
  if (widened != expected) {
    invalid("the {} must be {}, but are widened to {}", role, to_string(expected), to_string(widened));
  }
}

/// Checks the weights and the hidden state, and returns every step's hidden state and the last.
std::vector<TensorInfo> hidden_states(const Recurrence& recurrence, const Operands& in, int64_t width,
                                      DataType weights) {
  const TensorInfo& x = in[0];
  const TensorInfo hidden{x.type, {x.shape[1], width}};
  expect_matrix(in, Recurrence::kWeightsInput, recurrence.compression, Recurrence::kBlockScalesInput,
                "recurrent weights", {weights, {x.channels(), width}});
  in.expect(Recurrence::kHiddenInput, "hidden state", hidden);
  return {{x.type, {x.shape[0], x.shape[1], width}}, hidden};
}

/// Checks what goes with 8-bit weights, and returns the type that the weights must have.
DataType lstm_weight_type(const LstmDescriptor& lstm, const Operands& in) {
  if (in.optional(LstmDescriptor::kWeightScalesInput) == nullptr && lstm.weight_zero_points.empty()) {
    return in[0].type;
  }
  const int64_t rows = in.of_type(0, DataType::Float32).channels();
  in.expect(LstmDescriptor::kWeightScalesInput, "weights' scales", {DataType::Float32, {rows}});
  const DataType type = in[Recurrence::kWeightsInput].type == DataType::UInt8 ? DataType::UInt8 : DataType::Int8;
  check_quantization({std::vector(lstm.weight_zero_points.size(), 1.0F), lstm.weight_zero_points}, {type, {rows}});
  return type;
}

}  // namespace

template <>
Outputs infer(const LstmDescriptor& lstm, const Operands& in) {
  const int64_t units = recurrent_units(lstm.recurrence, lstm.gates(), in);
  const DataType type = in[0].type;
  expect_float_function(lstm.cell_activation);
  expect_clip(lstm.cell_clip);
  expect_clip(lstm.projection_clip);
  in.expect(LstmDescriptor::kCellInput, "cell state", {type, {in[0].shape[1], units}});
  in.expect_optional(LstmDescriptor::kPeepholesInput, "peepholes", {type, {lstm.gates() - 1, units}});
  if (in.optional(LstmDescriptor::kScaleInput) != nullptr || in.optional(LstmDescriptor::kShiftInput) != nullptr) {
    in.expect(LstmDescriptor::kScaleInput, "normalisation's scale", {type, {lstm.gates(), units}});
    in.expect(LstmDescriptor::kShiftInput, "normalisation's shift", {type, {lstm.gates(), units}});
  }
  int64_t width = units;
  if (in.optional(LstmDescriptor::kProjectionInput) != nullptr ||
      in.optional(LstmDescriptor::kProjectionBiasInput) != nullptr) {
    width = in[Recurrence::kHiddenInput].channels();
    expect_matrix(in, LstmDescriptor::kProjectionInput, lstm.projection_compression,
                  LstmDescriptor::kProjectionBlockScalesInput, "projection", {type, {width, units}});
    in.expect_optional(LstmDescriptor::kProjectionBiasInput, "projection's bias", {type, {width}});
  }
  std::vector<TensorInfo> outputs = hidden_states(lstm.recurrence, in, width, lstm_weight_type(lstm, in));
  outputs.push_back(in[LstmDescriptor::kCellInput]);
  return outputs;
}

template <>
Outputs infer(const GruDescriptor& gru, const Operands& in) {
  const int64_t units = recurrent_units(gru.recurrence, gru.gates(), in);
  in.expect_optional(GruDescriptor::kBiasInput, "candidate's bias", {in[0].type, {units}});
  return hidden_states(gru.recurrence, in, units, in[0].type);
}

}  // namespace tercel
