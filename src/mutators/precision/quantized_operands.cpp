#include "mutators/precision/quantized_operands.h"

#include <algorithm>
#include <cmath>

#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel {
namespace {

// Importers put at most a few transposes and reshapes between a tensor and the operation that reads it.
constexpr int kMaxMoves = 8;

/// Where an axis is after a reshape, if the reshape keeps it whole.
std::optional<size_t> axis_after_reshape(const Shape& before, size_t axis, const Shape& after) {
  for (size_t candidate = 0; candidate < after.size(); ++candidate) {
    if (after[candidate] == before[axis] && extent_product(after, 0, candidate) == extent_product(before, 0, axis)) {
      return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

ValueId add_channel_list(Graph& graph, DataType type, const std::vector<double>& numbers, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  if (numbers.size() != 1) {
    shape[axis] = std::ssize(numbers);
  }
  const ValueId list = graph.add_literal({DataType::Float64, shape}, numbers.data());
  return type == DataType::Float64 ? list : graph.add(CastDescriptor{.type = type}, {list});
}

double snapped_scale(double from, double to) {
  constexpr double kSameScaleTolerance = 0x1p-22;  // The product of two scales is rounded once or twice.
  return std::abs(to - from) < kSameScaleTolerance * std::abs(from) ? to : from;
}

int32_t mirrored(int32_t integer, DataType type) {
  return static_cast<int32_t>(range_of(type).min + range_of(type).max) - integer;
}

Integers without_negative_scales(Graph& graph, Integers integers, const Origin& origin) {
  Quantization& quantization = integers.quantization;
  if (std::ranges::none_of(quantization.scales, [](float scale) { return scale < 0; })) {
    return integers;
  }
  const TensorInfo info = graph.info(integers.value);
  std::vector<double> flipped_bits(quantization.scales.size());
  for (size_t channel = 0; channel < flipped_bits.size(); ++channel) {
    if (quantization.scales[channel] < 0) {
      quantization.scales[channel] *= -1;
      quantization.zero_points[channel] = mirrored(quantization.zero_points[channel], info.type);
      flipped_bits[channel] = mirrored(0, info.type);
    }
  }
  const ValueId mask = add_channel_list(graph, info.type, flipped_bits, quantization.axis, info.rank());
  integers.value =
      graph.add(ElementwiseBinaryDescriptor{.operation = BinaryOperation::Xor}, {integers.value, mask}, origin);
  return integers;
}

double IntegerTarget::multiplier(double sum_scale) const {
  constexpr double kSaturating = 0x1p60;
  return sum_scale == 0 ? 0 : scale == 0 ? kSaturating : sum_scale / scale;
}

bool IntegerTarget::has_full_range() const {
  return min == range_of(type).min && max == range_of(type).max;
}

IntegerTarget IntegerTarget::after_clamp(float low, float high) const {
  const auto quantize = [&](float real) {
    const float steps = (real == 0 ? 0 : std::nearbyint(real / scale)) + static_cast<float>(zero_point);
    return static_cast<int32_t>(std::clamp(steps, static_cast<float>(min), static_cast<float>(max)));
  };
  const int32_t new_max = std::isnan(high) ? max : quantize(high);
  return {type, scale, zero_point, std::min(std::isnan(low) ? min : quantize(low), new_max), new_max};
}

IntegerArithmetic IntegerTarget::arithmetic(const Integers& input, std::vector<double> multipliers) const {
  return {.input_zero_points = {input.zero_point(), 0},
          .multipliers = std::move(multipliers),
          .output_type = type,
          .output_zero_point = zero_point,
          .output_min = min,
          .output_max = max};
}

ValueId QuantizedOperands::constant_for(ValueId value) const {
  const auto folded = folded_.find(value);
  return folded != folded_.end() ? folded->second : value != kNoValue && graph_.constant(value) ? value : kNoValue;
}

void QuantizedOperands::fold_if_constant(const Node& node) {
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) {
    if (inputs.emplace_back(constant_for(input)) == kNoValue && input != kNoValue) {
      return;
    }
  }
  const std::vector<ValueId> outputs = graph_.add_node(node.descriptor, std::move(inputs), node.origin);
  for (size_t index = 0; index < outputs.size() && graph_.constant(outputs[index]); ++index) {
    folded_.emplace(node.outputs[index], outputs[index]);
  }
}

std::optional<Integers> QuantizedOperands::integers_for(ValueId value, int depth) {
  if (graph_.producer(value) == nullptr || depth > kMaxMoves) {
    return std::nullopt;
  }
  const Node node = *graph_.producer(value);
  if (const auto* dequantize = node.as<DequantizeDescriptor>()) {
    const ValueId constant = constant_for(node.inputs[0]);
    return Integers{constant != kNoValue ? constant : node.inputs[0], dequantize->quantization};
  }
  const auto* transpose = node.as<TransposeDescriptor>();
  const auto* reshape = node.as<ReshapeDescriptor>();
  auto integers = transpose != nullptr || reshape != nullptr ? integers_for(node.inputs[0], depth + 1) : std::nullopt;
  if (integers && !integers->quantization.is_per_tensor()) {
    size_t& axis = integers->quantization.axis;
    const std::optional<size_t> moved =
        transpose != nullptr ? transpose->dim_mappings.inverse()[axis]
                             : axis_after_reshape(graph_.info(node.inputs[0]).shape, axis, reshape->shape);
    if (!moved) {
      return std::nullopt;
    }
    axis = *moved;
  }
  if (integers) {
    integers->value = graph_.add(node.descriptor, {integers->value}, node.origin);
  }
  return integers;
}

std::optional<Integers> QuantizedOperands::activations_for(ValueId value, const IntegerTarget& target) {
  const std::optional<Integers> integers = integers_for(value);
  const bool suits = integers && integers->quantization.is_per_tensor() &&
                     size_of(graph_.info(integers->value).type) == size_of(target.type);
  if (!suits) {
    return std::nullopt;
  }
  const Origin origin = graph_.producer(value)->origin;
  return without_negative_scales(graph_, *integers, origin);
}

}  // namespace tercel
