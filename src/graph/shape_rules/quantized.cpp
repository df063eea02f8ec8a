#include "graph/shape_rules/quantized.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/definitions/requantize.h"

namespace tercel {
namespace {

const TensorInfo& quantized_input(const Operands& in, size_t index) {
  if (!is_quantized_type(in[index].type)) {
    unsupported("input {} is {}, but must be 8- or 16-bit integers", index, to_string(in[index]));
  }
  return in[index];
}

void expect_within(int64_t value, DataType type, std::string_view role) {
  if (const IntegerRange range = range_of(type); value < range.min || value > range.max) {
    invalid("the {} is {}, but {} holds {} to {}", role, value, to_string(type), range.min, range.max);
  }
}

void expect_count(size_t count, std::initializer_list<int64_t> allowed, std::string_view role) {
  if (std::ranges::count(allowed, static_cast<int64_t>(count)) == 0) {
    invalid("there are {} {}, but there must be {}", count, role,
            join(
                allowed, [](int64_t value) { return std::to_string(value); }, " or "));
  }
}

void check_layer(const IntegerArithmetic& arithmetic, const Epilogue& epilogue, const Operands& in, int64_t channels) {
  const bool wide = size_of(in[0].type) > 1;
  if (size_of(quantized_input(in, 1).type) > size_of(in[0].type) || epilogue != Epilogue{} ||
      in.optional(Epilogue::kResidualInput) != nullptr) {
    unsupported("a quantized layer takes no activation, no residual, and no weights wider than its input");
  }
  in.expect_optional(Epilogue::kBiasInput, "bias", {wide ? DataType::Int64 : DataType::Int32, {channels}});
  expect_count(arithmetic.weight_zero_points.size(), {1, channels}, "weight zero points");
  for (const int32_t zero_point : arithmetic.weight_zero_points) {
    expect_within(zero_point, in[1].type, "weights' zero point");
  }
  if (wide || arithmetic.output_type != DataType::Int32 || !arithmetic.multipliers.empty()) {
    expect_count(arithmetic.multipliers.size(), {1, channels}, "multipliers");
  }
}

template <typename D>
void check_operation(const D& parameters, const IntegerArithmetic& arithmetic, const Operands& in,
                     const Shape& output) {
  if constexpr (requires { parameters.epilogue; }) {
    check_layer(arithmetic, parameters.epilogue, in, output.back());
  } else {
    // No mutator makes a quantized RoiPool, since its boxes are not quantized data. Only CLROIPoolingLayer does.
    if (!std::is_same_v<D, RoiPoolingDescriptor> && !parameters.has_integer_form(in[0].shape)) {
      unsupported("this form of {} has no integer arithmetic", D::kName);
    }
    int64_t multipliers = std::is_same_v<D, SoftmaxDescriptor> ? 2 : 1;
    if constexpr (std::is_same_v<D, ElementwiseBinaryDescriptor>) {
      expect_within(arithmetic.input_zero_points[1], in.of_type(1, in[0].type).type, "zero point");
      multipliers = parameters.operation == BinaryOperation::Mul ? 1 : 2;
    }
    expect_count(arithmetic.multipliers.size(), {multipliers}, "multipliers");
  }
}

}  // namespace

template <>
Outputs infer(const QuantizeDescriptor& quantize, const Operands& in) {
  const TensorInfo output{quantize.type, in.of_type(0, DataType::Float32).shape};
  check_quantization(quantize.quantization, output);
  if (size_of(output.type) > 4) {
    unsupported("quantizing to {} is not possible; the widest type has 32 bits", to_string(output.type));
  }
  return output;
}

template <>
Outputs infer(const DequantizeDescriptor& dequantize, const Operands& in) {
  check_quantization(dequantize.quantization, in[0]);
  return TensorInfo{DataType::Float32, in[0].shape};
}

template <>
Outputs infer(const LookupDescriptor& /*lookup*/, const Operands& in) {
  const TensorInfo& x = quantized_input(in, 0);
  in.expect(1, "table", {quantized_input(in, 1).type, {int64_t{1} << (8 * size_of(x.type))}});
  return TensorInfo{in[1].type, x.shape};
}

TensorInfo infer_quantized(const Descriptor& descriptor, const Operands& in) {
  const IntegerArithmetic& arithmetic = *descriptor.integer_arithmetic();
  Descriptor on_floats = descriptor;
  on_floats.set_integer_arithmetic(std::nullopt);
  const TensorInfo first{DataType::Float32, quantized_input(in, 0).shape};
  TensorInfo second = in.optional(1) != nullptr ? in[1] : TensorInfo();
  second.type = descriptor.is<RoiPoolingDescriptor>() ? second.type : DataType::Float32;
  const Shape shape =
      infer_outputs(on_floats,
                    std::array<const TensorInfo*, 2>{&first, in.optional(1) != nullptr ? &second : nullptr})[0]
          .shape;

  descriptor.visit([&](const auto& parameters) {
    if constexpr (requires { parameters.quantized; }) {
      check_operation(parameters, arithmetic, in, shape);
    }
  });
  expect_within(arithmetic.input_zero_points[0], in[0].type, "zero point");
  if (!std::ranges::all_of(arithmetic.multipliers, [](double value) { return value >= 0 && std::isfinite(value); })) {
    invalid("each multiplier must be finite, and not negative");
  }
  if (!arithmetic.multipliers.empty()) {
    if (!is_quantized_type(arithmetic.output_type) || size_of(arithmetic.output_type) != size_of(in[0].type)) {
      unsupported("the output is {}, but must be integers as wide as the input's", to_string(arithmetic.output_type));
    }
    expect_within(arithmetic.output_zero_point, arithmetic.output_type, "output's zero point");
    expect_within(arithmetic.output_min, arithmetic.output_type, "output's minimum");
    expect_within(arithmetic.output_max, arithmetic.output_type, "output's maximum");
    if (arithmetic.output_min > arithmetic.output_max) {
      invalid("the output's minimum {} is above its maximum {}", arithmetic.output_min, arithmetic.output_max);
    }
  }
  return {arithmetic.output_type, shape};
}

}  // namespace tercel
