// Quantized operations with int32 outputs. float32 has a 24-bit significand, so an int32 result that passes through it
// can be off by 64. Here a layer's accumulators are exact, and they are requantized in float64.

#include "mutators/precision/integer_wide_outputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "graph/definitions/requantize.h"
#include "mutators/matching.h"

namespace tercel {
namespace {

class WideOutputWriter {
 public:
  WideOutputWriter(Graph& graph, QuantizedOperands& operands, const Node& quantize)
      : graph_(graph), operands_(operands), output_(*quantize.as<QuantizeDescriptor>()), origin_(quantize.origin) {}

  std::optional<ValueId> write(ValueId real) {
    if (const std::optional<Integers> integers = operands_.integers_for(real)) {
      return quantized(reals_of(*integers));
    }
    const Node* layer = graph_.producer(real);
    return layer != nullptr && layer->descriptor.epilogue() != nullptr ? write_layer(Node(*layer)) : std::nullopt;
  }

 private:
  std::optional<ValueId> write_layer(const Node& layer) {
    Descriptor product = layer.descriptor;
    const ElementwiseUnaryDescriptor activation = std::exchange(*product.epilogue(), {}).activation;
    const bool clamps = activation.operation == UnaryOperation::Clamp;
    const std::optional<Integers> x = operands_.integers_for(layer.inputs[0]);
    const std::optional<Integers> weights = operands_.integers_for(layer.inputs[1]);
    const size_t channel_axis = output_axis_of_weights(product, graph_.info(layer.inputs[1]).rank());
    if (!x || !weights || !x->quantization.is_per_tensor() ||
        (!weights->quantization.is_per_tensor() && weights->quantization.axis != channel_axis) ||
        (!clamps && activation.operation != UnaryOperation::Identity) ||
        layer.optional_input(Epilogue::kResidualInput) != kNoValue) {
      return std::nullopt;
    }
    const ValueId sums = exact_sums(std::move(product), *x, *weights, layer.origin);
    const size_t last_axis = graph_.info(sums).rank() - 1;
    const Quantization& wanted = output_.quantization;
    const bool is_by_channel = wanted.is_per_tensor() || wanted.axis == last_axis;
    std::vector<double> scales(static_cast<size_t>(graph_.info(sums).channels()));
    bool is_finished = is_by_channel && graph_.info(sums).type == output_.type && !clamps;
    for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
      const int64_t entry = is_by_channel ? channel : 0;
      const double own = for_channel(wanted.scales, entry);
      scales[channel] = snapped_scale(x->scale() * for_channel(weights->quantization.scales, channel), own);
      is_finished = is_finished && scales[channel] == own && own != 0 && for_channel(wanted.zero_points, entry) == 0;
    }
    const ValueId bias = layer.optional_input(Epilogue::kBiasInput);
    if (is_finished && bias == kNoValue) {
      return sums;
    }

    ValueId y = with_list(BinaryOperation::Mul, widened(sums), scales, last_axis);
    if (bias != kNoValue) {
      y = combined(BinaryOperation::Add, y, bias_of(bias, scales, last_axis));
    }
    if (clamps) {
      y = with_list(BinaryOperation::Min, with_list(BinaryOperation::Max, y, {activation.alpha}), {activation.beta});
    }
    return quantized(y);
  }

  /// int32 for bytes. Sums of wider integers are float64, which holds them up to 2^53.
  ValueId exact_sums(Descriptor product, const Integers& x, const Integers& weights, const Origin& origin) {
    if (size_of(graph_.info(x.value).type) > 1 || size_of(graph_.info(weights.value).type) > 1) {
      return graph_.add(std::move(product), {centred(x), centred(weights)}, origin);
    }
    product.set_integer_arithmetic(IntegerArithmetic{.input_zero_points = {x.zero_point(), 0},
                                                     .weight_zero_points = weights.quantization.zero_points});
    return graph_.add(std::move(product), {x.value, weights.value}, origin);
  }

  /// As reals along the last axis. One that is stored at the scales of the sums takes exactly those.
  ValueId bias_of(ValueId real, std::vector<double> sum_scales, size_t last_axis) {
    Shape shape(last_axis + 1, 1);
    shape.back() = std::ssize(sum_scales);
    const auto along_channels = [&](ValueId vector) {
      return graph_.add(ReshapeDescriptor{.shape = shape}, {vector}, origin_);
    };
    const std::optional<Integers> stored = operands_.integers_for(real);
    if (!stored) {
      return along_channels(widened(real));
    }
    for (int64_t channel = 0; channel < std::ssize(sum_scales); ++channel) {
      sum_scales[channel] = snapped_scale(for_channel(stored->quantization.scales, channel), sum_scales[channel]);
    }
    return with_list(BinaryOperation::Mul, along_channels(centred(*stored)), sum_scales, last_axis);
  }

  ValueId widened(ValueId x) {
    return graph_.info(x).type == DataType::Float64
               ? x
               : graph_.add(CastDescriptor{.type = DataType::Float64}, {x}, origin_);
  }

  ValueId combined(BinaryOperation operation, ValueId a, ValueId b) {
    return graph_.add(ElementwiseBinaryDescriptor{.operation = operation}, {a, b}, origin_);
  }

  ValueId with_list(BinaryOperation operation, ValueId x, const std::vector<double>& list, size_t axis = 0) {
    return combined(operation, x, add_channel_list(graph_, DataType::Float64, list, axis, graph_.info(x).rank()));
  }

  ValueId with_zero_points(BinaryOperation operation, ValueId x, const Quantization& quantization) {
    const std::vector<int32_t>& zero_points = quantization.zero_points;
    return std::ranges::count(zero_points, 0) == std::ssize(zero_points)
               ? x
               : with_list(operation, x, {zero_points.begin(), zero_points.end()}, quantization.axis);
  }

  ValueId centred(const Integers& x) {
    return with_zero_points(BinaryOperation::Sub, widened(x.value), x.quantization);
  }

  ValueId reals_of(const Integers& x) {
    const std::vector<float>& scales = x.quantization.scales;
    return with_list(BinaryOperation::Mul, centred(x), {scales.begin(), scales.end()}, x.quantization.axis);
  }

  ValueId quantized(ValueId reals) {
    const Quantization& quantization = output_.quantization;
    std::vector<double> scales;
    scales.reserve(quantization.scales.size());
    for (const float scale : quantization.scales) {
      // On a scale of 0 all else saturates, but 0 must not become NaN.
      scales.push_back(scale != 0 ? scale : std::copysign(std::numeric_limits<double>::min(), scale));
    }
    const ValueId exact = with_list(BinaryOperation::Div, reals, scales, quantization.axis);
    const ValueId steps = graph_.add(ElementwiseUnaryDescriptor{.operation = UnaryOperation::Round}, {exact}, origin_);
    const ValueId shifted = with_zero_points(BinaryOperation::Add, steps, quantization);
    return graph_.add(CastDescriptor{.type = output_.type}, {shifted}, origin_);  // It saturates.
  }

  Graph& graph_;
  QuantizedOperands& operands_;
  QuantizeDescriptor output_;
  Origin origin_;
};

}  // namespace

std::optional<ValueId> add_wide_output(Graph& graph, QuantizedOperands& operands, const Node& quantize) {
  return WideOutputWriter(graph, operands, quantize).write(quantize.inputs[0]);
}

}  // namespace tercel
