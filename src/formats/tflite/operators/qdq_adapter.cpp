#include "formats/tflite/operators/qdq_adapter.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "formats/tflite/block_quantization.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"
#include "graph/located_error.h"

namespace tercel::tflite {
namespace {

constexpr size_t kWeights = 1;

const schema::QuantizationParameters& table_of(const TensorEntry& tensor) {
  return or_defaults(tensor.table->quantization());
}

/// Converters write a single scale of 0 to mean none.
bool has_scale(const TensorEntry& tensor) {
  const std::span<const float> scales = view(table_of(tensor).scale());
  return scales.size() > 1 || (scales.size() == 1 && scales[0] != 0) || table_of(tensor).details() != nullptr;
}

/// The file's parameters, unchecked. One zero point, or none, serves for all the scales.
Quantization read_parameters(const TensorEntry& tensor, size_t rank) {
  const schema::QuantizationParameters& table = table_of(tensor);
  if (table.details_as_BlockwiseQuantization() != nullptr) {
    unsupported(
        "it is quantized in blocks, which is supported for an operator's data and weights, but not its bias or result");
  }
  const std::span<const float> scales = view(table.scale());
  Quantization quantization{.scales = {scales.begin(), scales.end()}, .zero_points = {}};
  const std::vector<int64_t> zero_points = copy_of(table.zero_point());
  for (const int64_t zero_point : zero_points) {
    if (!std::in_range<int32_t>(zero_point)) {
      invalid("the zero point is {}, which is out of range", zero_point);
    }
    quantization.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  if (quantization.zero_points.size() <= 1) {
    quantization.zero_points.resize(scales.size(), zero_points.empty() ? 0 : quantization.zero_points[0]);
  }
  // A vector's quantized_dimension is ignored, since old converters gave a bias that of its weights.
  if (scales.size() > 1 && rank > 1) {
    quantization.axis = normalize_axis(table.quantized_dimension(), rank);
  }
  return quantization;
}

Quantization checked_parameters(const TensorEntry& tensor, const Shape& shape) {
  Quantization quantization = read_parameters(tensor, shape.size());
  if (quantization.scales.empty()) {
    invalid("it is {} and must stand for reals, but has no scale", to_string(tensor.type));
  }
  check_quantization(quantization, {tensor.type, shape});
  return quantization;
}

}  // namespace

QdqAdapter::QdqAdapter(const Subgraph& subgraph, const ParsedOperator& op)
    : subgraph_(subgraph), op_(op), scales_(op.importer->scales) {
  bool has_floats = false;
  for (const std::span<const int32_t> indices : {op.inputs, op.outputs}) {
    for (const int32_t index : indices) {
      if (index == kAbsent) {
        continue;
      }
      const TensorEntry& tensor = subgraph.tensors[index];
      has_floats = has_floats || is_float(tensor.type);
      if (first_scaled_ == nullptr && is_quantized_type(tensor.type) && has_scale(tensor)) {
        first_scaled_ = &tensor;
      }
    }
  }
  switch (scales_) {
    case Scales::Applied:
      dequantizes_ = first_scaled_ != nullptr || has_floats;
      break;
    case Scales::Shared:
      dequantizes_ = first_scaled_ != nullptr && !has_floats;
      break;
    case Scales::Table:
      dequantizes_ = has_floats;
      break;
    default:
      dequantizes_ = scales_ != Scales::Ignored;
  }
}

bool QdqAdapter::stays_as_stored(const TensorEntry& tensor) const {
  return !dequantizes_ || !is_integer(tensor.type) || (scales_ == Scales::WhereGiven && !has_scale(tensor));
}

const TensorEntry* QdqAdapter::input(size_t position) const {
  const bool present = position < op_.inputs.size() && op_.inputs[position] != kAbsent;
  return present ? &subgraph_.tensors[op_.inputs[position]] : nullptr;
}

Quantization QdqAdapter::parameters(const TensorEntry& tensor, const Shape& shape) const {
  // A scale of 0 usually means none. But CONCATENATION rescales its inputs, so there it makes an input all zeros.
  const auto is_this = [&](int32_t index) { return &subgraph_.tensors[index] == &tensor; };
  const bool is_rescaled = op_.importer->code == Code::CONCATENATION && std::ranges::none_of(op_.outputs, is_this);
  const bool has_own = has_scale(tensor) || (is_rescaled && !view(table_of(tensor).scale()).empty());
  const bool borrows = scales_ == Scales::Shared && !has_own;
  const TensorEntry& source = borrows ? *first_scaled_ : tensor;
  return blame_tensor(source.name, [&] { return checked_parameters(source, shape); });
}

/// For a layer's bias or int32 output. A scale that is absent or 0 is the accumulator's: input scale * weight scale.
Quantization QdqAdapter::accumulator_parameters(const TensorEntry& tensor, const Shape& shape) const {
  Quantization own = blame_tensor(tensor.name, [&] { return read_parameters(tensor, 1); });
  // A transposed convolution has its output shape in input 0, and its data in input 2.
  const TensorEntry* data = input(0) != nullptr && is_quantized_type(input(0)->type) ? input(0) : input(2);
  const TensorEntry* weights = input(kWeights);
  const bool incomplete = own.scales.empty() || std::ranges::count(own.scales, 0.0F) > 0;
  if (incomplete && data != nullptr && weights != nullptr) {
    const float input_scale = parameters(*data, declared_shape(*data)).scales[0];
    const std::vector<float> weight_scales = parameters(*weights, declared_shape(*weights)).scales;
    if (!has_scale(tensor)) {
      own = {std::vector<float>(weight_scales.size()), std::vector<int32_t>(weight_scales.size())};
    }
    for (size_t channel = 0; channel < own.scales.size(); ++channel) {
      if (own.scales[channel] == 0) {
        own.scales[channel] = input_scale * weight_scales[std::min(channel, weight_scales.size() - 1)];
      }
    }
  }
  own.axis = shape.empty() ? 0 : shape.size() - 1;
  blame_tensor(tensor.name, [&] { check_quantization(own, {tensor.type, shape}); });
  return own;
}

/// Before TFLite had int8, the weights of a hybrid (dynamic-range) operator were signed bytes in a uint8 tensor.
bool QdqAdapter::holds_signed_bytes(size_t position, const Quantization& quantization) const {
  const bool is_weights =
      scales_ == Scales::Recurrent || (position == kWeights && (scales_ == Scales::Layer || scales_ == Scales::Table));
  return is_weights && input(position)->table->type() == schema::TensorType::UINT8 &&
         is_float(subgraph_.tensors[op_.outputs[0]].type) &&
         std::ranges::count(quantization.zero_points, 0) == std::ssize(quantization.zero_points);
}

Value QdqAdapter::operand(Builder& b, size_t position, const Value& stored) const {
  const TensorEntry& tensor = *input(position);
  if (stays_as_stored(tensor) || position == op_.importer->plain_input) {
    return stored;
  }
  if (!is_quantized_type(tensor.type) && !converts_every_integer()) {
    if (scales_ != Scales::Layer || position <= kWeights) {
      return stored;
    }
    const Value bias = b.reshape(stored, {stored.elements()});
    return b.dequantize(bias, accumulator_parameters(tensor, bias.shape()));
  }
  if (table_of(tensor).details_as_BlockwiseQuantization() != nullptr) {
    return blame_tensor(tensor.name, [&] { return dequantize_blocks(b, subgraph_, tensor, stored); });
  }
  const Quantization quantization = parameters(tensor, stored.shape());
  return b.dequantize(holds_signed_bytes(position, quantization) ? b.cast(stored, DataType::Int8) : stored,
                      quantization);
}

Value QdqAdapter::result(Builder& b, size_t position, const Value& computed) const {
  return quantized_for(b, subgraph_.tensors[op_.outputs[position]], computed);
}

Value QdqAdapter::updated_operand(Builder& b, size_t position, const Value& computed) const {
  return quantized_for(b, *input(position), computed);
}

float QdqAdapter::input_scale(size_t position) const {
  return parameters(*input(position), declared_shape(*input(position))).scales[0];
}

Value QdqAdapter::quantized_for(Builder& b, const TensorEntry& tensor, const Value& computed) const {
  if (stays_as_stored(tensor) || computed.type() != DataType::Float32) {
    return computed;
  }
  if (is_quantized_type(tensor.type) || converts_every_integer()) {
    return b.quantize(computed, tensor.type, parameters(tensor, computed.shape()));
  }
  return scales_ == Scales::Layer ? b.quantize(computed, tensor.type, accumulator_parameters(tensor, computed.shape()))
                                  : computed;
}

Value initial_value(Builder& b, const TensorEntry& variable) {
  const Shape shape = declared_shape(variable);
  const bool has_zero_point = variable.type == DataType::Int8 && has_scale(variable);
  return b.full(variable.type, shape, has_zero_point ? checked_parameters(variable, shape).zero_points[0] : 0);
}

std::optional<Quantization> stored_quantization(const TensorEntry& tensor, ReadBudget& budget) {
  if (!tensor.obstacle.empty() || !has_scale(tensor)) {
    return std::nullopt;
  }
  budget.spend(view(table_of(tensor).scale()).size() + view(table_of(tensor).zero_point()).size());
  try {
    const Shape shape = declared_shape(tensor);
    return is_quantized_type(tensor.type) ? checked_parameters(tensor, shape) : read_parameters(tensor, shape.size());
  } catch (const Error&) {
    return std::nullopt;  // An operator that uses them reports them.
  }
}

std::optional<Quantization> port_quantization(const TensorEntry& tensor, ReadBudget& budget) {
  return is_quantized_type(tensor.type) ? stored_quantization(tensor, budget) : std::nullopt;
}

}  // namespace tercel::tflite
