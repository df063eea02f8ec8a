#include "operators/float64_answer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel::operator_tests {
namespace {

/// Half a step for the final rounding, and the rest for a linear Resize's 11-bit weights.
constexpr Tolerance kRoundedToAStep{.absolute = 0.65};

constexpr double kAFewRoundings = 8 * std::numeric_limits<float>::epsilon();

/// A float64 tensor of `function(element, its position along axis)`.
Tensor map_along(const Tensor& x, size_t axis, const std::function<double(double, int64_t)>& function) {
  const std::vector<double> values = numbers_in(x);
  const AroundAxis around = x.shape().empty() ? AroundAxis{1, 1, 1} : around_axis(x.shape(), axis);
  return generate(DataType::Float64, x.shape(),
                  [&](int64_t index) { return function(values[index], index / around.inner % around.extent); });
}

/// The operands less their zero points, with the first `scaled_operands` times their multipliers.
Inputs real_operands(const OperatorCase& test, const IntegerArithmetic& arithmetic, size_t scaled_operands) {
  Inputs reals = test.inputs;
  for (size_t index = 0; index < (test.descriptor.is<ElementwiseBinaryDescriptor>() ? 2U : 1U); ++index) {
    const double scale = index < scaled_operands ? arithmetic.multipliers[index] : 1;
    reals[index] = map_along(*reals[index], 0, [&](double integer, int64_t) {
      return (integer - arithmetic.input_zero_points[index]) * scale;
    });
  }
  if (test.descriptor.epilogue() != nullptr) {
    const auto* product = test.descriptor.as<MatMulDescriptor>();
    const size_t channel_axis = product == nullptr ? 0 : reals[1]->shape().size() - (product->transpose_b ? 2 : 1);
    reals[1] = map_along(*reals[1], channel_axis, [&](double weight, int64_t channel) {
      return weight - for_channel(arithmetic.weight_zero_points, channel);
    });
    if (reals.size() > Epilogue::kBiasInput && reals[Epilogue::kBiasInput]) {
      reals[Epilogue::kBiasInput] = reals[Epilogue::kBiasInput]->cast(DataType::Float64);
    }
  }
  return reals;
}

/// The output in steps of its scale, clamped but not rounded.
Tensor unrounded_output(const OperatorCase& test, const IntegerArithmetic& arithmetic) {
  const auto* binary = test.descriptor.as<ElementwiseBinaryDescriptor>();
  // Add and Sub scale their operands, Softmax its operand and its result, and the others only their result.
  const bool adds = binary != nullptr && binary->operation != BinaryOperation::Mul;
  const size_t scaled_operands = adds ? 2 : test.descriptor.is<SoftmaxDescriptor>() ? 1 : 0;
  const std::vector<double> multipliers(arithmetic.multipliers.begin() + scaled_operands, arithmetic.multipliers.end());
  const bool has_int32_sums = test.descriptor.epilogue() != nullptr && size_of(test.inputs[0]->type()) == 1;

  Descriptor in_reals = test.descriptor;
  in_reals.set_integer_arithmetic(std::nullopt);
  const Tensor sums = reference_output(in_reals, real_operands(test, arithmetic, scaled_operands));
  return map_along(sums, sums.shape().size() - 1, [&](double sum, int64_t channel) {
    sum = has_int32_sums ? static_cast<int32_t>(static_cast<int64_t>(sum)) : sum;  // They wrap.
    if (arithmetic.multipliers.empty()) {
      return sum;
    }
    const double steps = multipliers.empty() ? sum : sum * for_channel(multipliers, channel);
    return std::clamp<double>(steps + arithmetic.output_zero_point, arithmetic.output_min, arithmetic.output_max);
  });
}

/// Quantize takes only float32, so its formula is written out. Like `unrounded_output`, it leaves out the rounding.
Tensor unrounded_quantize(const QuantizeDescriptor& quantize, const Tensor& x) {
  const Quantization& quantization = quantize.quantization;
  const IntegerRange range = range_of(quantize.type);
  return map_along(x, quantization.axis, [&](double real, int64_t channel) {
    const double steps = std::isnan(real) ? 0 : real / for_channel(quantization.scales, channel);
    return std::clamp(steps + for_channel(quantization.zero_points, channel), static_cast<double>(range.min),
                      static_cast<double>(range.max));
  });
}

/// A dynamic layer that only scales its sums, from the plain layer on its operands less their zero points.
template <typename D>
std::optional<std::string> difference_of_dynamic_layer(const OperatorCase& test, const D& layer,
                                                       const Descriptor& plain, size_t channel_axis,
                                                       const Tensor& output) {
  const auto values_of = [&](size_t input, const std::vector<double>& if_absent) {
    return input < test.inputs.size() && test.inputs[input] ? numbers_in(*test.inputs[input]) : if_absent;
  };
  if (layer.epilogue != Epilogue{} || !values_of(Epilogue::kResidualInput, {}).empty()) {
    return std::nullopt;
  }
  const auto centred = [&](size_t input, size_t axis, const std::vector<double>& zero_points) {
    return map_along(*test.inputs[input], axis,
                     [&](double integer, int64_t channel) { return integer - for_channel(zero_points, channel); });
  };
  const std::vector<double> listed(layer.dynamic.weight_zero_points.begin(), layer.dynamic.weight_zero_points.end());
  const Tensor sums =
      reference_output(plain, {centred(0, 0, values_of(DynamicArithmetic::kZeroPointInput, {})),
                               centred(1, channel_axis, values_of(DynamicArithmetic::kWeightZeroPointsInput, listed))});
  const double input_scale = values_of(DynamicArithmetic::kInputScaleInput, {1})[0];
  const std::vector<double> scales = values_of(DynamicArithmetic::kScaleInput, {1});
  const std::vector<double> bias =
      values_of(Epilogue::kBiasInput, values_of(DynamicArithmetic::kFlooredBiasInput, {0}));
  const Tensor reals = map_along(sums, sums.shape().size() - 1, [&](double sum, int64_t channel) {
    return sum * input_scale * for_channel(scales, channel) + for_channel(bias, channel);
  });
  const bool floors = test.inputs.size() > DynamicArithmetic::kFlooredBiasInput;
  const double step = floors ? input_scale * std::ranges::max(scales) : 0;
  return difference(output.cast(DataType::Float64), reals, {step + kAFewRoundings, kAFewRoundings});
}

/// The maximum of a window that holds only padding is the lowest finite number, which depends on the type.
Tensor narrowed(const Tensor& wide, DataType type) {
  const auto keep_lowest = [](double value, int64_t) {
    return value == std::numeric_limits<double>::lowest() ? std::numeric_limits<float>::lowest() : value;
  };
  return (wide.type() == DataType::Float64 ? map_along(wide, 0, keep_lowest) : wide).cast(type);
}

}  // namespace

std::optional<std::string> difference_from_float64(const OperatorCase& test, const std::vector<Tensor>& outputs) {
  if (test.fails) {
    return std::nullopt;
  }
  if (const IntegerArithmetic* arithmetic = test.descriptor.integer_arithmetic()) {
    return difference(outputs[0].cast(DataType::Float64), unrounded_output(test, *arithmetic), kRoundedToAStep);
  }
  if (const auto* product = test.descriptor.as<DynamicMatMulDescriptor>()) {
    const size_t channel_axis = test.inputs[1]->shape().size() - (product->transpose_b ? 2 : 1);
    return difference_of_dynamic_layer(test, *product, MatMulDescriptor{.transpose_b = product->transpose_b},
                                       channel_axis, outputs[0]);
  }
  if (const auto* convolution = test.descriptor.as<DynamicConvolutionDescriptor>()) {
    const ConvolutionDescriptor plain{.window = convolution->window, .groups = convolution->groups};
    return difference_of_dynamic_layer(test, *convolution, plain, 0, outputs[0]);
  }
  // A 32-bit result is further off, by the rounding of the float32 division.
  if (const auto* quantize = test.descriptor.as<QuantizeDescriptor>(); quantize && size_of(quantize->type) < 4) {
    return difference(outputs[0].cast(DataType::Float64), unrounded_quantize(*quantize, *test.inputs[0]),
                      kRoundedToAStep);
  }
  Inputs widened = test.inputs;
  bool has_float32 = false;
  const size_t count = test.descriptor.is<RoiPoolingDescriptor>() ? 1 : widened.size();  // Its boxes cannot be float64.
  for (std::optional<Tensor>& input : std::span(widened).first(count)) {
    if (input && input->type() == DataType::Float32) {
      input = input->cast(DataType::Float64);
      has_float32 = true;
    }
  }
  if (!has_float32) {
    return std::nullopt;
  }
  std::vector<Tensor> answers;
  try {
    answers = reference_outputs(test.descriptor, widened);
  } catch (const Error&) {
    return std::nullopt;  // The operation takes only float32.
  }
  // A case that other backends must match bit for bit, such as a scatter that adds, may still round a few times.
  const Tolerance tolerance{test.tolerance.absolute, std::max(test.tolerance.relative, kAFewRoundings)};
  std::string fault;
  for (size_t index = 0; index < outputs.size() && fault.empty(); ++index) {
    fault = difference(outputs[index], narrowed(answers[index], outputs[index].type()), tolerance);
  }
  return fault;
}

}  // namespace tercel::operator_tests
