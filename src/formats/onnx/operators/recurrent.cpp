// LSTM, GRU and RNN. Each direction is a MatMul over all the steps at once, and then a recurrence.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/recurrent_steps.h"

namespace tercel::onnx {
namespace {

constexpr std::string_view kQuantizedLstm = "DynamicQuantizeLSTM";

/// One direction's weights of a DynamicQuantizeLSTM: [rows, columns], and a scale and a zero point for each row.
struct QuantizedWeights {
  Value integers;
  Value scales;
  Value zero_points;
};

/// The operands that the three operators share, one direction at a time and in the layouts of the core.
class RecurrentLayer {
 public:
  RecurrentLayer(Builder& b, const OnnxNode& node, int64_t gates)
      : b_(b),
        node_(node),
        direction_(node.choice<Direction>(
            "direction",
            {{"forward", Direction::Forward}, {"reverse", Direction::Reverse}, {"bidirectional", Direction::Both}})),
        batch_first_(node.flag("layout")),
        gates_(gates),
        units_(node.integer("hidden_size", node.stored_input(2).extent(node.op().name == kQuantizedLstm ? -2 : -1))) {
    if (node.stored_input(0).rank() != 3) {
      invalid("{} must have 3 axes", node.describe_input(0));
    }
    x_ = swap_if_batch_first(node.input(0));
    if (node.has_input(4)) {
      lengths_ = b.cast(shaped_input(4, {x_.extent(1)}), DataType::Int64);
    }
  }

  int64_t directions() const { return direction_ == Direction::Both ? 2 : 1; }
  int64_t units() const { return units_; }
  const Value& lengths() const { return lengths_; }

  Recurrence recurrence(int64_t direction) const {
    return {.clip = node_.real("clip", Recurrence::kNoClip),
            .reverse = direction == 1 || direction_ == Direction::Reverse};
  }

  /// One direction of an input whose first axis is the directions. Zeros if it is absent.
  Value part(size_t index, int64_t direction, const Shape& shape) const {
    Shape whole = shape;
    whole.insert(0, directions());
    return node_.has_input(index) ? b_.reshape(b_.slice(shaped_input(index, whole), 0, direction, 1), shape)
                                  : b_.full(x_.type(), shape, 0);
  }

  Value input_weights(int64_t direction) const { return weights(1, direction, x_.extent(2)); }
  Value recurrent_weights(int64_t direction) const { return weights(2, direction, units_); }

  /// Whether the weights are 8-bit, with zero points that descriptors can hold.
  bool has_quantized_weights() const {
    const auto is_quantized = [&](size_t index) {
      const Value& zero_points = node_.stored_input(scale_input(index) + 1);
      const DataType type = node_.stored_input(index).type();
      return (type == DataType::Int8 || type == DataType::UInt8) && zero_points.type() == type &&
             zero_points.is_constant();
    };
    return node_.op().name == kQuantizedLstm && x_.type() == DataType::Float32 && is_quantized(1) && is_quantized(2);
  }

  QuantizedWeights quantized_input_weights(int64_t direction) const { return quantized(1, direction, x_.extent(2)); }
  QuantizedWeights quantized_recurrent_weights(int64_t direction) const { return quantized(2, direction, units_); }

  /// That of the input, and that of the recurrence.
  std::vector<Value> biases(int64_t direction) const {
    return b_.split(part(3, direction, {checked_mul(2, rows())}), 0, {rows(), rows()});
  }

  Value initial_state(size_t index, int64_t direction) const {
    const Shape shape{x_.extent(1), units_};
    if (!batch_first_ || !node_.has_input(index)) {
      return part(index, direction, shape);
    }
    return b_.reshape(b_.slice(shaped_input(index, {shape[0], directions(), units_}), 1, direction, 1), shape);
  }

  Value project(const Value& weights, const Value& bias) const {
    return b_.add(b_.apply(MatMulDescriptor{.transpose_b = true}, {x_, weights}), bias);
  }

  Value project(const QuantizedWeights& weights, const Value& bias) const {
    const std::vector<Value> x = b_.apply_many(DynamicQuantizeDescriptor{}, {x_});
    const DynamicMatMulDescriptor product{.transpose_b = true,
                                          .dynamic = {elements_as<int32_t>(*b_.resolve(weights.zero_points))}};
    const Value sums = b_.apply(product, {x[0], weights.integers, {}, {}, b_.with_rank(x[2], x_.rank())});
    return b_.add(b_.mul(b_.cast(sums, DataType::Float32), b_.mul(x[1], weights.scales)), bias);
  }

  /// The node's outputs, from those of each direction's recurrence.
  Operands outputs(const std::vector<std::vector<Value>>& results) const {
    Operands joined(results.front().size());
    for (size_t index = 0; index < joined.size(); ++index) {
      if (node_.wants_output(index)) {
        std::vector<Value> parts;
        parts.reserve(results.size());
        for (const std::vector<Value>& result : results) {
          parts.push_back(b_.unsqueeze(result[index], Shape{-3}));
        }
        const Value stacked = b_.concat(std::move(parts), -3);
        joined[index] = index != 0 ? last_state(stacked) : batch_first_ ? b_.transpose(stacked, {2, 0, 1, 3}) : stacked;
      }
    }
    return joined;
  }

 private:
  enum class Direction : uint8_t { Forward, Reverse, Both };

  int64_t rows() const { return checked_mul(gates_, units_); }

  Value shaped_input(size_t index, const Shape& shape) const {
    if (node_.stored_input(index).shape() != shape) {
      invalid("{} must be {}", node_.describe_input(index), to_string(shape));
    }
    return node_.input(index);
  }

  Value weights(size_t index, int64_t direction, int64_t columns) const {
    if (node_.op().name == kQuantizedLstm) {
      return dequantized_weights(index, direction, columns);
    }
    return b_.squeeze(b_.slice(shaped_input(index, {directions(), rows(), columns}), 0, direction, 1), Shape{0});
  }

  /// Where the scale of the weights at `index` is. Their zero point follows it.
  static size_t scale_input(size_t index) { return index == 1 ? 8 : 10; }

  QuantizedWeights quantized(size_t index, int64_t direction, int64_t columns) const {
    const auto own = [&](const Value& all) { return b_.squeeze(b_.slice(all, 0, direction, 1), Shape{0}); };
    const auto per_row = [&](size_t place) {
      return b_.broadcast(own(b_.reshape(node_.input(place), {directions(), -1})), {rows()});
    };
    return {b_.transpose(own(shaped_input(index, {directions(), columns, rows()})), {1, 0}),
            per_row(scale_input(index)), per_row(scale_input(index) + 1)};
  }

  /// For the layers that the core's Lstm cannot take with 8-bit weights, and that run in floats.
  Value dequantized_weights(size_t index, int64_t direction, int64_t columns) const {
    const auto [integers, scales, zero_points] = quantized(index, direction, columns);
    const auto reals = [&](const Value& x) { return b_.cast(x, x_.type()); };
    return b_.mul(b_.sub(reals(integers), b_.along_axis(reals(zero_points), 0, 2)), b_.along_axis(reals(scales), 0, 2));
  }

  Value swap_if_batch_first(const Value& x) const { return batch_first_ ? b_.transpose(x, {1, 0, 2}) : x; }

  /// The standard is silent on a sequence of no steps. ONNX Runtime gives it zeros.
  Value last_state(Value state) const {
    if (lengths_) {
      const Value is_empty = b_.compare(ComparisonOperation::Equal, lengths_, b_.scalar_like(lengths_, 0));
      state = b_.select(b_.unsqueeze(is_empty, Shape{1}), b_.scalar_like(state, 0), state);
    }
    return swap_if_batch_first(state);
  }

  Builder& b_;
  const OnnxNode& node_;
  Direction direction_;
  bool batch_first_;
  int64_t gates_;
  int64_t units_;
  Value x_;
  Value lengths_;
};

/// The first axis of `x` holds ONNX's gates: input, output, forget and (except for peepholes) candidate. Where
/// ONNX couples them, forget = 1 - sigmoid(sum) = sigmoid(-sum) with the sum of the input gate. Quantized weights take
/// that sign in their scales.
Value in_core_gate_order(Builder& b, const Value& x, int64_t gates, bool coupled) {
  const std::vector<Value> given = b.split(x, 0, std::vector<int64_t>(gates, x.extent(0) / gates));
  std::vector<Value> ordered =
      coupled ? std::vector{is_float(x.type()) ? b.neg(given[0]) : given[0]} : std::vector{given[0], given[2]};
  if (gates == 4) {
    ordered.push_back(given[3]);
  }
  ordered.push_back(given[1]);
  return b.concat(std::move(ordered), 0);
}

bool are_in_core(const std::vector<RecurrentActivation>& activations) {
  return std::ranges::all_of(activations, [](const RecurrentActivation& each) { return each.core.has_value(); });
}

std::vector<Value> lstm_direction(Builder& b, const OnnxNode& node, const RecurrentLayer& layer, int64_t direction,
                                  const std::vector<RecurrentActivation>& activations) {
  const bool coupled = node.flag("input_forget");
  const std::vector<Value> biases = layer.biases(direction);
  const Value bias = b.add(biases[0], biases[1]);
  const Value hidden = layer.initial_state(5, direction);
  const Value cell = layer.initial_state(6, direction);
  const Value peepholes =
      node.has_input(7) ? b.reshape(layer.part(7, direction, {3 * layer.units()}), {3, layer.units()}) : Value();
  if (!are_in_core(activations) || (coupled && activations[0].core->operation != UnaryOperation::Sigmoid)) {
    const Value weights = layer.recurrent_weights(direction);
    const Value x = layer.project(layer.input_weights(direction), bias);
    return spell_lstm(b, {layer.recurrence(direction), activations, x, weights, layer.lengths(), {hidden, cell}},
                      peepholes, coupled);
  }
  LstmDescriptor lstm{
      .recurrence = layer.recurrence(direction), .cell_activation = *activations[2].core, .coupled = coupled};
  lstm.recurrence.gate_activation = *activations[0].core;
  lstm.recurrence.candidate_activation = *activations[1].core;
  const auto ordered = [&](const Value& x) { return in_core_gate_order(b, x, 4, coupled); };
  const Value ordered_peepholes = peepholes ? in_core_gate_order(b, peepholes, 3, coupled) : Value();
  if (!layer.has_quantized_weights()) {
    const Value x = layer.project(ordered(layer.input_weights(direction)), ordered(bias));
    return b.apply_many(
        lstm, {x, ordered(layer.recurrent_weights(direction)), hidden, layer.lengths(), cell, ordered_peepholes});
  }
  const auto all_ordered = [&](const QuantizedWeights& weights) {
    return QuantizedWeights{ordered(weights.integers), ordered(weights.scales), ordered(weights.zero_points)};
  };
  const Value x = layer.project(all_ordered(layer.quantized_input_weights(direction)), ordered(bias));
  const QuantizedWeights weights = all_ordered(layer.quantized_recurrent_weights(direction));
  lstm.weight_zero_points = elements_as<int32_t>(*b.resolve(weights.zero_points));
  std::vector inputs{x, weights.integers, hidden, layer.lengths(), cell, ordered_peepholes};
  inputs.resize(LstmDescriptor::kWeightScalesInput);
  inputs.push_back(weights.scales);
  return b.apply_many(lstm, inputs);
}

Operands import_lstm(Builder& b, const OnnxNode& node) {
  const RecurrentLayer layer(b, node, 4);
  ActivationReader reader(b, node);
  std::vector<std::vector<Value>> results(layer.directions());
  for (int64_t direction = 0; direction < layer.directions(); ++direction) {
    results[direction] =
        lstm_direction(b, node, layer, direction, {reader.next("Sigmoid"), reader.next("Tanh"), reader.next("Tanh")});
  }
  return layer.outputs(results);
}

Operands import_gru_form(Builder& b, const OnnxNode& node, GruForm form) {
  GruDescriptor gru{.form = form};
  const RecurrentLayer layer(b, node, gru.gates());
  ActivationReader reader(b, node);
  std::vector<std::vector<Value>> results;
  for (int64_t direction = 0; direction < layer.directions(); ++direction) {
    gru.recurrence = layer.recurrence(direction);
    const std::vector activations = form == GruForm::Ungated ? std::vector{reader.next("Tanh")}
                                                             : std::vector{reader.next("Sigmoid"), reader.next("Tanh")};
    const Value weights = layer.recurrent_weights(direction);
    std::vector<Value> biases = layer.biases(direction);
    Value candidate_bias;
    if (form == GruForm::ResetProduct) {
      const std::vector<Value> parts = b.split(biases[1], 0, {2 * layer.units(), layer.units()});
      biases[1] = b.pad(parts[0], {.before = {0}, .after = {layer.units()}});
      candidate_bias = parts[1];
    }
    const Value x = layer.project(layer.input_weights(direction), b.add(biases[0], biases[1]));
    const Value hidden = layer.initial_state(5, direction);
    if (!are_in_core(activations)) {
      results.push_back(
          spell_gru(b, {gru.recurrence, activations, x, weights, layer.lengths(), {hidden}}, form, candidate_bias));
      continue;
    }
    if (form != GruForm::Ungated) {
      gru.recurrence.gate_activation = *activations.front().core;
    }
    gru.recurrence.candidate_activation = *activations.back().core;
    results.push_back(b.apply_many(gru, {x, weights, hidden, layer.lengths(), candidate_bias}));
  }
  return layer.outputs(results);
}

Operands import_gru(Builder& b, const OnnxNode& node) {
  return import_gru_form(b, node, node.flag("linear_before_reset") ? GruForm::ResetProduct : GruForm::ResetState);
}

Operands import_rnn(Builder& b, const OnnxNode& node) {
  return import_gru_form(b, node, GruForm::Ungated);
}

constexpr std::string_view kRecurrentAttributes =
    "activation_alpha:floats activation_beta:floats clip:float direction:string=forward|reverse|bidirectional "
    "hidden_size:int layout:flag activations:strings=Sigmoid|HardSigmoid|Tanh|ScaledTanh|Relu|LeakyRelu|"
    "ThresholdedRelu|Elu|Softsign|Softplus|Affine";

constexpr Operator kRecurrentOperators[] = {
    {"GRU",
     import_gru,
     {.inputs = 6, .outputs = 2, .attributes = "linear_before_reset:int", .shared_attributes = kRecurrentAttributes}},
    {"LSTM",
     import_lstm,
     {.inputs = 8, .outputs = 3, .attributes = "input_forget:flag", .shared_attributes = kRecurrentAttributes}},
    {"RNN", import_rnn, {.inputs = 6, .outputs = 2, .shared_attributes = kRecurrentAttributes}},
};

constexpr Operator kMicrosoftRecurrentOperators[] = {
    {kQuantizedLstm,
     import_lstm,
     {.inputs = 12, .outputs = 3, .attributes = "input_forget:flag", .shared_attributes = kRecurrentAttributes}},
};

}  // namespace

std::span<const Operator> recurrent_operators() {
  return kRecurrentOperators;
}

std::span<const Operator> microsoft_recurrent_operators() {
  return kMicrosoftRecurrentOperators;
}

}  // namespace tercel::onnx
