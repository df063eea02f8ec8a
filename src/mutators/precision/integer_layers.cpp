#include "mutators/precision/integer_layers.h"

#include <algorithm>
#include <cmath>

#include "graph/axes.h"
#include "graph/definitions/requantize.h"
#include "mutators/matching.h"

namespace tercel {
namespace {

// A channel with a scale of 0 gives only its bias. Its accumulator counts in this fraction of the output's scale.
constexpr double kLoneBiasSteps = 0x1p-12;

// A bias may be clamped to fit the accumulator, if that moves the output by less than this many quantization steps.
constexpr double kNegligibleSteps = 0.25;

// The accumulators for 16-bit inputs are int64, and their sums of products stay far below 2^62.
constexpr double kWideBiasLimit = 0x1p62;

/// Works out the requantization multipliers and the integer bias of a quantized layer.
class LayerWriter {
 public:
  LayerWriter(Graph& graph, QuantizedOperands& operands, Integers x, Integers weights, size_t channel_axis,
              const IntegerTarget& target)
      : graph_(graph),
        operands_(operands),
        x_(std::move(x)),
        weights_(std::move(weights)),
        around_(around_axis(graph.info(weights_.value).shape, channel_axis)),
        channel_axis_(channel_axis),
        target_(target) {
    zero_channels_of_scale_zero();
  }

  ValueId weights() const { return weights_.value; }

  IntegerArithmetic arithmetic() const {
    std::vector<double> multipliers;
    multipliers.reserve(weights_.quantization.scales.size());
    for (int64_t channel = 0; channel < std::ssize(weights_.quantization.scales); ++channel) {
      multipliers.push_back(target_.multiplier(sum_scale(channel)));
    }
    IntegerArithmetic result = target_.arithmetic(x_, std::move(multipliers));
    // Symmetric weights have a zero for each channel. One stands for all, and is quicker to check, copy and compare.
    const std::vector<int32_t>& zero_points = weights_.quantization.zero_points;
    const bool are_equal = std::ranges::count(zero_points, zero_points.front()) == std::ssize(zero_points);
    result.weight_zero_points = are_equal ? std::vector{zero_points.front()} : zero_points;
    return result;
  }

  /// The bias at the accumulator's scale, whatever scale the file gave it. No value if it cannot be represented.
  std::optional<ValueId> bias(ValueId real) {
    const std::optional<Integers> stored = operands_.integers_for(real);
    const ValueId constant = stored ? operands_.constant_for(stored->value) : operands_.constant_for(real);
    if (constant == kNoValue) {
      return stored ? run_time_bias(*stored) : std::nullopt;
    }
    const std::vector<double> numbers = read_constant<double>(graph_, constant);
    std::vector<int64_t> sums;
    sums.reserve(static_cast<size_t>(around_.extent));
    for (int64_t channel = 0; channel < around_.extent; ++channel) {
      const double number = for_channel(numbers, channel);
      const double exact =
          stored ? (number - for_channel(stored->quantization.zero_points, channel)) * rescaling(*stored, channel)
                 : number / sum_scale(channel);
      const double room = room_for_bias(channel, std::abs(exact));
      const double kept = std::clamp(exact, -room, room);
      if (!(std::abs(exact - kept) * target_.multiplier(sum_scale(channel)) < kNegligibleSteps)) {
        return std::nullopt;
      }
      sums.push_back(std::llrint(kept));
    }
    return as_bias(graph_.add_literal({DataType::Int64, {around_.extent}}, sums.data()));
  }

 private:
  bool is_wide() const { return size_of(target_.type) > 1; }

  double product_scale(int64_t channel) const {
    return x_.scale() * for_channel(weights_.quantization.scales, channel);
  }

  /// The accumulator's scale, which is positive. Where the product of the scales is 0, the weights have been zeroed,
  /// so any scale that suits the bias will do.
  double sum_scale(int64_t channel) const {
    return product_scale(channel) != 0 ? product_scale(channel)
                                       : kLoneBiasSteps * (target_.scale != 0 ? target_.scale : 1);
  }

  /// Puts the zero point in place of each weight whose products stand for 0.
  void zero_channels_of_scale_zero() {
    std::vector<double> is_zero(weights_.quantization.scales.size());
    for (int64_t channel = 0; channel < std::ssize(is_zero); ++channel) {
      is_zero[channel] = product_scale(channel) == 0 ? 1 : 0;
    }
    if (std::ranges::count(is_zero, 1) == 0) {
      return;
    }
    const TensorInfo info = graph_.info(weights_.value);
    const std::vector<int32_t>& zero_points = weights_.quantization.zero_points;
    const ValueId where = add_channel_list(graph_, DataType::Bool, is_zero, channel_axis_, info.rank());
    const ValueId zeros =
        add_channel_list(graph_, info.type, {zero_points.begin(), zero_points.end()}, channel_axis_, info.rank());
    weights_.value = graph_.add(SelectDescriptor{}, {where, zeros, weights_.value});
  }

  double rescaling(const Integers& bias, int64_t channel) const {
    return snapped_scale(for_channel(bias.quantization.scales, channel), sum_scale(channel)) / sum_scale(channel);
  }

  ValueId as_bias(ValueId integers) {
    const DataType type = is_wide() ? DataType::Int64 : DataType::Int32;
    return graph_.info(integers).type == type ? integers : graph_.add(CastDescriptor{.type = type}, {integers});
  }

  std::optional<ValueId> run_time_bias(const Integers& bias) {
    bool is_ready = graph_.info(bias.value).shape == Shape{around_.extent};
    for (int64_t channel = 0; channel < around_.extent && is_ready; ++channel) {
      is_ready = rescaling(bias, channel) == 1 && for_channel(bias.quantization.zero_points, channel) == 0;
    }
    return is_ready ? std::optional(as_bias(bias.value)) : std::nullopt;
  }

  /// How large a bias can be without the accumulator ever overflowing. The weights are read, for a tighter bound, only
  /// if the bias is huge, as it is in a channel with a tiny scale.
  double room_for_bias(int64_t channel, double wanted) {
    if (is_wide()) {
      return kWideBiasLimit;
    }
    double total = 255.0 * static_cast<double>(around_.outer * around_.inner);
    if (wanted + 255 * total > INT32_MAX && graph_.constant(weights_.value)) {
      if (weight_values_.empty()) {
        weight_values_ = read_constant<double>(graph_, weights_.value);
      }
      total = 0;
      for (int64_t index = 0; index < around_.outer * around_.inner; ++index) {
        const int64_t at = (index / around_.inner * around_.extent + channel) * around_.inner + index % around_.inner;
        total +=
            std::abs(weight_values_[static_cast<size_t>(at)] - for_channel(weights_.quantization.zero_points, channel));
      }
    }
    // With a very long reduction the worst case overflows even with no bias. Real data does not, so leave some room.
    return std::max(INT32_MAX - 255 * total, 0x1p30);
  }

  Graph& graph_;
  QuantizedOperands& operands_;
  Integers x_;
  Integers weights_;
  AroundAxis around_;  // The weights, around their output channels.
  size_t channel_axis_;
  const IntegerTarget& target_;
  std::vector<double> weight_values_;
};

}  // namespace

std::optional<ValueId> add_integer_layer(Graph& graph, QuantizedOperands& operands, const Node& layer,
                                         ValueId added_bias, IntegerTarget target) {
  Descriptor descriptor = layer.descriptor;
  const ElementwiseUnaryDescriptor activation = std::exchange(*descriptor.epilogue(), {}).activation;
  const bool clamps = activation.operation == UnaryOperation::Clamp;
  const ValueId own_bias = layer.optional_input(Epilogue::kBiasInput);
  if ((!clamps && activation.operation != UnaryOperation::Identity) ||
      layer.optional_input(Epilogue::kResidualInput) != kNoValue ||
      (added_bias != kNoValue && (clamps || own_bias != kNoValue))) {
    return std::nullopt;
  }
  target = clamps ? target.after_clamp(activation.alpha, activation.beta) : target;

  const std::optional<Integers> x = operands.activations_for(layer.inputs[0], target);
  const std::optional<Integers> weights = operands.integers_for(layer.inputs[1]);
  const size_t channel_axis = output_axis_of_weights(descriptor, graph.info(layer.inputs[1]).rank());
  if (!x || !weights || size_of(graph.info(weights->value).type) > size_of(target.type) ||
      (!weights->quantization.is_per_tensor() && weights->quantization.axis != channel_axis)) {
    return std::nullopt;
  }
  LayerWriter writer(graph, operands, *x, without_negative_scales(graph, *weights, layer.origin), channel_axis, target);
  const ValueId real_bias = own_bias != kNoValue ? own_bias : added_bias;
  const std::optional<ValueId> bias = real_bias == kNoValue ? kNoValue : writer.bias(real_bias);
  if (!bias) {
    return std::nullopt;
  }
  descriptor.set_integer_arithmetic(writer.arithmetic());
  return graph.add(std::move(descriptor), {x->value, writer.weights(), *bias}, layer.origin);
}

}  // namespace tercel
