// RNN, LSTM and SVDF. TFLite passes each gate's weights as an input of its own, up to 48 inputs in all, and keeps the
// state in variable tensors. The importers concatenate the gates, multiply the inputs of all time steps in one MatMul,
// and leave only the recurrence to the core Lstm or Gru operation.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel::tflite {
namespace {

/// One direction of a layer. Its sequences are time-major, [T, N, features]. `weights`, `state` and `auxiliary_weights`
/// are the positions among the operator's inputs at which those groups start.
struct LayerDirection {
  Value x;
  size_t weights;
  size_t state;
  bool reverse = false;
  Value auxiliary = {};  // A second sequence, with weights of its own.
  size_t auxiliary_weights = 0;
};

/// Between the file's layout and [T, N, features], either way.
Value swap_layout(Builder& b, const Value& x, bool time_major) {
  return time_major ? x : b.transpose(x, {1, 0, 2});
}

Value as_one_step(Builder& b, const TfliteNode& node) {
  return b.with_rank(node.input(0, 2), 3);
}

Value only_step(Builder& b, const Value& sequence) {
  return b.squeeze(sequence, std::array<int64_t, 1>{0});
}

/// The inputs from `first` up to, but not including, `last`, joined along their first axis.
Value joined_inputs(Builder& b, const TfliteNode& node, size_t first, size_t last, size_t rank) {
  std::vector<Value> parts;
  for (size_t index = first; index < last; ++index) {
    parts.push_back(node.input(index, rank));
  }
  return b.concat(std::move(parts), 0);
}

Value times_transposed(Builder& b, const Value& x, const Value& weights, const Value& bias = {}) {
  return b.apply(MatMulDescriptor{.transpose_b = true}, {x, weights, bias});
}

/// Imports both directions of a bidirectional layer. An auxiliary sequence that has no weights is the backward input.
template <typename Options, typename ImportDirection>
std::vector<Value> bidirectional(Builder& b, const TfliteNode& node, const Options& options,
                                 std::array<LayerDirection, 2> directions, size_t auxiliary,
                                 ImportDirection import_direction) {
  directions[0].x = directions[1].x = swap_layout(b, node.input(0, 3), options.time_major());
  directions[1].reverse = true;
  if (node.optional_input(auxiliary)) {
    const Value second = swap_layout(b, node.input(auxiliary, 3), options.time_major());
    // Tests the last of the forward auxiliary weights, which no variant leaves out.
    if (node.optional_input(directions[1].auxiliary_weights - 1)) {
      directions[0].auxiliary = directions[1].auxiliary = second;
    } else {
      directions[1].x = second;
    }
  }
  std::vector<Value> outputs;
  outputs.reserve(directions.size());
  for (const LayerDirection& direction : directions) {
    outputs.push_back(swap_layout(b, import_direction(b, node, direction, options), options.time_major()));
  }
  return options.merge_outputs() ? std::vector{b.concat(outputs, 2)} : outputs;
}

// RNN. A direction's weights are three inputs: the input weights, the recurrent weights, and the bias.

template <typename Options>
Value rnn_direction(Builder& b, const TfliteNode& node, const LayerDirection& direction, const Options& options) {
  Value sums = times_transposed(b, direction.x, node.input(direction.weights, 2), node.input(direction.weights + 2));
  if (direction.auxiliary) {
    sums = b.add(sums, times_transposed(b, direction.auxiliary, node.input(direction.auxiliary_weights, 2)));
  }
  const GruDescriptor rnn{.recurrence = {.candidate_activation = fused_activation(options.fused_activation_function()),
                                         .reverse = direction.reverse},
                          .form = GruForm::Ungated};
  const Value hidden = node.state(b, direction.state, {sums.extent(1), sums.extent(2)});
  const std::vector<Value> results = b.apply_many(rnn, {sums, node.input(direction.weights + 1), hidden});
  node.set_state(b, direction.state, results[1]);
  return results[0];
}

Value import_rnn(Builder& b, const TfliteNode& node) {
  const LayerDirection direction{.x = as_one_step(b, node), .weights = 1, .state = 4};
  return only_step(b, rnn_direction(b, node, direction, node.options<schema::RNNOptions>()));
}

Value import_sequence_rnn(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::SequenceRNNOptions>();
  const LayerDirection direction{.x = swap_layout(b, node.input(0, 3), options.time_major()), .weights = 1, .state = 4};
  return swap_layout(b, rnn_direction(b, node, direction, options), options.time_major());
}

std::vector<Value> import_bidirectional_rnn(Builder& b, const TfliteNode& node) {
  using Options = schema::BidirectionalSequenceRNNOptions;
  const LayerDirection forward{.x = {}, .weights = 1, .state = 4, .auxiliary_weights = 10};
  const LayerDirection backward{.x = {}, .weights = 5, .state = 8, .auxiliary_weights = 11};
  return bidirectional(b, node, node.options<Options>(), {forward, backward}, /*auxiliary=*/9, rnn_direction<Options>);
}

// LSTM. These are offsets from a direction's first weights. Each group has its gates in the core operation's order:
// input, forget, candidate, output. A coupled layer (CIFG) has no input gate.

constexpr size_t kRecurrentWeights = 4;
constexpr size_t kPeepholes = 8;
constexpr size_t kGateBiases = 11;
constexpr size_t kProjection = 15;
constexpr size_t kProjectionBias = 16;
constexpr size_t kLstmGates = 4;

// Only a layer with one direction has these, after its state.
constexpr size_t kLayerNormScales = 20;
constexpr size_t kMaxOneWayInputs = kLayerNormScales + kLstmGates;

// An integer layer has the scales of its four gates' sums, and of its hidden state before any projection.
constexpr size_t kLstmIntermediates = kLstmGates + 1;
constexpr size_t kIntermediatesOfByteGates = 12;

// An integer LSTM feeds its sigmoid and tanh in Q3.12 fixed point, which saturates at 8.
constexpr float kIntegerGateBound = 8;

float clip_or_none(float clip) {
  return clip > 0 ? clip : Recurrence::kNoClip;
}

/// A vector stands for a diagonal matrix.
Value recurrent_matrix(Builder& b, const Value& weights) {
  if (weights.rank() != 1) {
    return weights;
  }
  const Value units = b.iota(weights.elements());
  const Value on_diagonal = b.compare(ComparisonOperation::Equal, b.along_axis(units, 0, 2), units);
  return b.select(on_diagonal, weights, b.scalar_like(weights, 0));
}

bool normalises_gates(const TfliteNode& node) {
  return node.input_count() <= kMaxOneWayInputs && node.optional_input(kLayerNormScales + 1);
}

/// The reals that a type can hold with a tensor's first scale and zero point. All, if it is null or has no scale.
LstmSaturation::Range reals_within(DataType type, const TensorEntry* tensor) {
  const auto& parameters = or_defaults(tensor != nullptr ? tensor->table->quantization() : nullptr);
  const std::span<const float> scales = view(parameters.scale());
  if (scales.empty() || !std::isnormal(scales[0]) || !is_integer(type)) {
    return {};
  }
  const std::vector<int64_t> zero_points = copy_of(parameters.zero_point());
  const auto real = [&](int64_t integer) {
    return (static_cast<float>(integer) - static_cast<float>(zero_points.empty() ? 0 : zero_points[0])) * scales[0];
  };
  const auto [low, high] = std::minmax({real(range_of(type).min), real(range_of(type).max)});
  return {low, high};
}

/// Where LiteRT's integer LSTM saturates, so that the float computation can clamp in the same places. It holds each
/// gate's sum in int16: with a scale of its own if there is layer normalisation, and otherwise in Q3.12.
LstmSaturation integer_saturation(const TfliteNode& node, const LayerDirection& direction, bool coupled) {
  const TensorEntry& hidden = node.input_tensor(direction.state);
  LstmSaturation saturation{.unprojected = reals_within(hidden.type, &hidden)};
  if (node.optional_input(direction.weights + kProjection)) {
    // Before a projection LiteRT subtracts the zero point, where it would otherwise add it, so the range is mirrored.
    const auto [low, high] = reals_within(hidden.type, node.intermediate(kLstmGates));
    saturation.projected = std::exchange(saturation.unprojected, {-high, -low});
  }
  const size_t first_gate = coupled ? 1 : 0;
  for (size_t gate = first_gate; gate < kLstmGates; ++gate) {
    saturation.sums[gate - first_gate] = normalises_gates(node)
                                             ? reals_within(DataType::Int16, node.intermediate(gate))
                                             : LstmSaturation::Range{-kIntegerGateBound, kIntegerGateBound};
  }
  return saturation;
}

template <typename Options>
LstmDescriptor describe_lstm(const TfliteNode& node, const LayerDirection& direction, const Options& options) {
  const ElementwiseUnaryDescriptor activation = fused_activation(options.fused_activation_function());
  LstmDescriptor lstm{.recurrence = {.candidate_activation = activation, .reverse = direction.reverse},
                      .cell_activation = activation,
                      .coupled = !node.optional_input(direction.weights),
                      .cell_clip = clip_or_none(options.cell_clip()),
                      .projection_clip = clip_or_none(options.proj_clip())};
  // An integer LSTM always uses tanh, and its gates and its int16 cell saturate.
  if (const TensorEntry& cell = node.input_tensor(direction.state + 1); is_integer(cell.type)) {
    lstm.recurrence.candidate_activation = lstm.cell_activation = {.operation = UnaryOperation::Tanh};
    lstm.recurrence.clip = kIntegerGateBound;
    lstm.saturation = integer_saturation(node, direction, lstm.coupled);
    lstm.cell_clip =
        std::min(lstm.cell_clip, std::abs(node.input_scale(direction.state + 1)) * std::numeric_limits<int16_t>::max());
  }
  return lstm;
}

template <typename Options>
Value lstm_direction(Builder& b, const TfliteNode& node, const LayerDirection& direction, const Options& options) {
  const LstmDescriptor lstm = describe_lstm(node, direction, options);
  const size_t first_gate = lstm.coupled ? 1 : 0;
  const auto gates = [&](size_t group, size_t rank, size_t count = kLstmGates) {
    return joined_inputs(b, node, group + first_gate, group + count, rank);
  };
  const Value biases = gates(direction.weights + kGateBiases, 1);
  const int64_t units = node.input(direction.weights + kGateBiases + 1).elements();
  const bool normalises = normalises_gates(node);

  Value sums = times_transposed(b, direction.x, gates(direction.weights, 2), normalises ? Value() : biases);
  if (direction.auxiliary) {
    sums = b.add(sums, times_transposed(b, direction.auxiliary, gates(direction.auxiliary_weights, 2)));
  }
  std::vector<Value> matrices;
  for (size_t gate = first_gate; gate < kLstmGates; ++gate) {
    matrices.push_back(recurrent_matrix(b, node.input(direction.weights + kRecurrentWeights + gate)));
  }

  std::vector<Value> operands(LstmDescriptor::kProjectionBiasInput + 1);
  operands[0] = sums;
  operands[Recurrence::kWeightsInput] = b.concat(matrices, 0);
  operands[Recurrence::kHiddenInput] = node.state(b, direction.state, {sums.extent(1), matrices[0].extent(1)});
  operands[LstmDescriptor::kCellInput] = node.state(b, direction.state + 1, {sums.extent(1), units});
  if (node.optional_input(direction.weights + kPeepholes + 1)) {
    operands[LstmDescriptor::kPeepholesInput] =
        b.reshape(gates(direction.weights + kPeepholes, 1, kLstmGates - 1), {lstm.gates() - 1, units});
  }
  if (lstm.coupled) {
    node.optional_input(direction.weights +
                        kPeepholes);  // The format lets a layer with no input gate keep its peephole.
  }
  if (normalises) {
    operands[LstmDescriptor::kScaleInput] = b.reshape(gates(kLayerNormScales, 1), {lstm.gates(), units});
    operands[LstmDescriptor::kShiftInput] = b.reshape(biases, {lstm.gates(), units});
  }
  operands[LstmDescriptor::kProjectionInput] = node.optional_input(direction.weights + kProjection);
  operands[LstmDescriptor::kProjectionBiasInput] = node.optional_input(direction.weights + kProjectionBias);

  const std::vector<Value> results = b.apply_many(lstm, operands);
  node.set_state(b, direction.state, results[1]);
  node.set_state(b, direction.state + 1, results[2]);
  return results[0];
}

/// x, hidden, weights, bias, cell -> hidden, cell and two tensors of scratch. The gates are input, candidate, forget
/// and output.
std::vector<Value> basic_lstm(Builder& b, const TfliteNode& node) {
  constexpr size_t kHidden = 1;
  constexpr size_t kCell = 4;
  const Value& x = node.input(0, 2);
  const int64_t units = node.input(2, 2).extent(0) / static_cast<int64_t>(kLstmGates);
  const Value joined = b.concat({x, node.state(b, kHidden, {x.extent(0), units})}, 1);
  const std::vector<Value> sums =
      b.split(times_transposed(b, joined, node.input(2), node.input(3)), 1, std::vector(kLstmGates, units));
  const auto gated = [&](size_t gate, const Value& y) {
    return b.mul(b.unary(UnaryOperation::Sigmoid, sums[gate]), y);
  };
  const Value cell =
      b.add(gated(0, b.unary(UnaryOperation::Tanh, sums[1])), gated(2, node.state(b, kCell, {x.extent(0), units})));
  const Value hidden = gated(3, b.unary(UnaryOperation::Tanh, cell));
  node.set_state(b, kHidden, hidden);
  node.set_state(b, kCell, cell);
  const auto scratch = [&](size_t output) { return b.full(computed_type(node.output_type(output)), {0}, 0); };
  return {hidden, cell, scratch(2), scratch(3)};
}

std::vector<Value> import_lstm(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::LSTMOptions>();
  if (options.kernel_type() == schema::LSTMKernelType::BASIC) {
    return basic_lstm(b, node);
  }
  return {only_step(b, lstm_direction(b, node, {.x = as_one_step(b, node), .weights = 1, .state = 18}, options))};
}

std::string_view lstm_obstacle(const ParsedOperator& op, const Subgraph& /*subgraph*/) {
  const auto& options = or_defaults(op.table->builtin_options_as_LSTMOptions());
  using enum schema::ActivationFunctionType;
  const auto activation = options.fused_activation_function();
  if (options.kernel_type() == schema::LSTMKernelType::BASIC &&
      (options.cell_clip() != 0 || options.proj_clip() != 0 || (activation != TANH && activation != NONE))) {
    return "basic kernel with cell_clip, proj_clip or a fused_activation_function other than TANH";
  }
  return op.intermediates.size() > kLstmIntermediates ? "8-bit gates" : "";
}

Value import_sequence_lstm(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::UnidirectionalSequenceLSTMOptions>();
  const LayerDirection direction{
      .x = swap_layout(b, node.input(0, 3), options.time_major()), .weights = 1, .state = 18};
  return swap_layout(b, lstm_direction(b, node, direction, options), options.time_major());
}

std::vector<Value> import_bidirectional_lstm(Builder& b, const TfliteNode& node) {
  using Options = schema::BidirectionalSequenceLSTMOptions;
  const LayerDirection forward{.x = {}, .weights = 1, .state = 35, .auxiliary_weights = 40};
  const LayerDirection backward{.x = {}, .weights = 18, .state = 37, .auxiliary_weights = 44};
  return bidirectional(b, node, node.options<Options>(), {forward, backward}, /*auxiliary=*/39,
                       lstm_direction<Options>);
}

/// SVDF, a low-rank convolution over time. Each filter keeps a history of its last outputs, and weighs them by age. A
/// unit adds up `rank` filters.
Value import_svdf(Builder& b, const TfliteNode& node) {
  constexpr size_t kState = 4;
  const auto& options = node.options<schema::SVDFOptions>();
  const Value features = times_transposed(b, node.input(0, 2), node.input(1, 2));
  const Value& weights = node.input(2, 2);
  const int64_t batch = features.extent(0);
  const int64_t filters = features.extent(1);
  const int64_t memory = weights.extent(1);
  if (options.rank() <= 0 || filters % options.rank() != 0 || weights.extent(0) != filters || memory == 0) {
    invalid("{} filters do not fit the rank {} and the time weights {}", filters, options.rank(),
            to_string(weights.shape()));
  }
  const Value older = b.slice(node.state(b, kState, {batch, filters, memory}), 2, 1, memory - 1);
  const Value history = node.set_state(b, kState, b.concat({older, b.reshape(features, {batch, filters, 1})}, 2));
  const Value terms = b.reshape(b.mul(history, weights), {batch, filters / options.rank(), options.rank() * memory});
  Value y = b.reduce(ReduceOperation::Sum, terms, axis_range(2, 3), /*keep_axes=*/false);
  if (const Value bias = node.optional_input(3)) {
    y = b.add(y, bias);
  }
  // The integer form leaves its activation to the range of the output.
  return is_integer(node.output_type()) ? y : activate(b, y, options.fused_activation_function());
}

constexpr OperatorImporter kRecurrentImporters[] = {
    {Code::RNN, import_rnn, reads<schema::RNNOptions>(5), Scales::Recurrent},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, import_sequence_rnn, reads<schema::SequenceRNNOptions>(5), Scales::Recurrent},
    {Code::BIDIRECTIONAL_SEQUENCE_RNN, import_bidirectional_rnn, reads<schema::BidirectionalSequenceRNNOptions>(12, 2),
     Scales::Recurrent},
    {.code = Code::LSTM,
     .import = import_lstm,
     .reads = reads<schema::LSTMOptions>(kMaxOneWayInputs, 4).with_intermediates(kIntermediatesOfByteGates),
     .scales = Scales::Recurrent,
     .obstacle = lstm_obstacle},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, import_sequence_lstm,
     reads<schema::UnidirectionalSequenceLSTMOptions>(kMaxOneWayInputs).with_intermediates(kLstmIntermediates),
     Scales::Recurrent},
    {Code::BIDIRECTIONAL_SEQUENCE_LSTM, import_bidirectional_lstm,
     reads<schema::BidirectionalSequenceLSTMOptions>(48, 2), Scales::Recurrent},
    {Code::SVDF, import_svdf, reads<schema::SVDFOptions>(5), Scales::Recurrent},
};

}  // namespace

Family recurrent_operators() {
  return kRecurrentImporters;
}

}  // namespace tercel::tflite
