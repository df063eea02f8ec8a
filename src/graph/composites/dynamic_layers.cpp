// Dynamically quantized layers. A quantized MatMul or Conv holds its zero points in its descriptor, so one that is a
// tensor is left in the product, and corrected for afterwards:
//
//   sum (x - zx)(w - zw)  =  sum x w  -  sum x zw  -  zx sum (w - zw)

#include <functional>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "graph/axes.h"
#include "graph/composites/composite.h"

namespace tercel {
namespace {

using Dynamic = DynamicArithmetic;

MatMulDescriptor sums_of(const DynamicMatMulDescriptor& product) {
  return {.transpose_b = product.transpose_b,
          .quantized = IntegerArithmetic{.weight_zero_points = product.dynamic.weight_zero_points}};
}

ConvolutionDescriptor sums_of(const DynamicConvolutionDescriptor& convolution) {
  return {.window = convolution.window,
          .groups = convolution.groups,
          .quantized = IntegerArithmetic{.weight_zero_points = convolution.dynamic.weight_zero_points}};
}

/// The axes of the weights along which a sum runs.
AxisSet summed_axes(const DynamicMatMulDescriptor& product, size_t rank) {
  return AxisSet().set(rank - (product.transpose_b ? 1 : 2));
}

AxisSet summed_axes(const DynamicConvolutionDescriptor& /*convolution*/, size_t rank) {
  return axis_range(1, rank);
}

void expect_zero_point(const Operands& in, size_t index, const TensorInfo& operand, const AxisSet& single_axes) {
  TensorInfo allowed = operand;
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    if (single_axes[axis] || (axis < in[index].rank() && in[index].shape[axis] == 1)) {
      allowed.shape[axis] = 1;
    }
  }
  in.expect(index, "zero point", allowed);
}

/// `single_axes` are those of x along which its zero point must not vary.
template <typename D>
TensorInfo infer_dynamic_layer(const D& layer, const Operands& in, const AxisSet& single_axes) {
  const TensorInfo* operands[]{&in[0], &in[1]};
  TensorInfo output = infer_outputs(sums_of(layer), operands).front();
  expect_zero_point(in, Dynamic::kZeroPointInput, in[0], single_axes);
  if (in.optional(Dynamic::kWeightZeroPointsInput) != nullptr) {
    expect_zero_point(in, Dynamic::kWeightZeroPointsInput, in[1], summed_axes(layer, in[1].rank()));
    if (layer.dynamic != Dynamic{}) {
      invalid("the weights' zero points must be a list or a tensor, but not both");
    }
  }
  if (in.optional(Dynamic::kScaleInput) == nullptr) {
    for (const size_t input :
         {Epilogue::kBiasInput, Epilogue::kResidualInput, Dynamic::kInputScaleInput, Dynamic::kFlooredBiasInput}) {
      if (in.optional(input) != nullptr || layer.epilogue != Epilogue{}) {
        invalid("a layer without a scale gives its sums, and takes no bias, residual or activation");
      }
    }
    return output;
  }
  output.type = DataType::Float32;
  const TensorInfo one{output.type, {1}};
  const TensorInfo per_channel{output.type, {output.channels()}};
  in.expect(Dynamic::kScaleInput, "scale", in[Dynamic::kScaleInput].elements() == 1 ? one : per_channel);
  in.expect_optional(Dynamic::kInputScaleInput, "input's scale", one);
  in.expect_optional(Dynamic::kFlooredBiasInput, "floored bias", per_channel);
  in.expect_optional(Epilogue::kBiasInput, "bias", per_channel);
  in.expect_optional(Epilogue::kResidualInput, "residual", output);
  const TensorInfo* sums[]{&output};
  return infer_outputs(layer.epilogue.activation, sums).front();
}

/// `product` gives the sums of x, as it is, and some weights. `zero_point` and what `arrange` makes of each output
/// channel's sum of weights must broadcast to those.
Value centred_sums(Builder& b, const CompositeInputs& in, const Dynamic& dynamic, size_t output_axis,
                   const AxisSet& summed, const std::function<Value(const Value&)>& product,
                   const std::function<Value(const Value&)>& arrange) {
  const auto wide = [&](const Value& x) { return b.cast(x, DataType::Int32); };
  const Value weights = in[1];
  Value sums = product(weights);
  Value weight_zero_points = in[Dynamic::kWeightZeroPointsInput];
  if (weight_zero_points) {
    sums = b.sub(sums, product(b.broadcast(weight_zero_points, weights.shape())));
  } else {
    const std::vector<int32_t>& list = dynamic.weight_zero_points;
    weight_zero_points =
        b.along_axis(b.literal({DataType::Int32, {std::ssize(list)}}, list.data()), output_axis, weights.rank());
  }
  const Value weight_sums =
      b.reduce(ReduceOperation::Sum, b.sub(wide(weights), wide(weight_zero_points)), summed, true);
  return b.sub(sums, b.mul(wide(in[Dynamic::kZeroPointInput]), arrange(weight_sums)));
}

Value scaled_with_epilogue(Builder& b, Value sums, const Epilogue& epilogue, const CompositeInputs& in) {
  const Value scale = in[Dynamic::kScaleInput];
  if (!scale) {
    return sums;
  }
  const Value step = in[Dynamic::kInputScaleInput] ? b.mul(in[Dynamic::kInputScaleInput], scale) : scale;
  if (const Value floored = in[Dynamic::kFlooredBiasInput]) {
    sums = b.add(sums, b.cast(b.unary(UnaryOperation::Floor, b.div(floored, step)), DataType::Int32));
  }
  const auto plus = [&](const Value& y, size_t input) { return in[input] ? b.add(y, in[input]) : y; };
  const auto activate = [&](const Value& y) {
    return b.unary(epilogue.activation.operation, y, epilogue.activation.alpha, epilogue.activation.beta);
  };
  const Value y = plus(b.mul(b.cast(sums, DataType::Float32), step), Epilogue::kBiasInput);
  return epilogue.residual_last ? plus(activate(y), Epilogue::kResidualInput)
                                : activate(plus(y, Epilogue::kResidualInput));
}

}  // namespace

template <>
Outputs infer(const DynamicMatMulDescriptor& product, const Operands& in) {
  return infer_dynamic_layer(product, in, AxisSet().set(std::max<size_t>(in[0].rank(), 1) - 1));
}

template <>
Outputs infer(const DynamicConvolutionDescriptor& convolution, const Operands& in) {
  return infer_dynamic_layer(convolution, in, AxisSet().set());
}

template <>
std::vector<Value> decompose(Builder& b, const DynamicMatMulDescriptor& product, const CompositeInputs& in) {
  const size_t rank = in[1].rank();
  const auto multiply = [&](const Value& weights) { return b.apply(sums_of(product), {in[0], weights}); };
  const auto as_row = [&](const Value& sums) { return product.transpose_b ? b.move_axis(sums, -1, -2) : sums; };
  const Value sums = centred_sums(b, in, product.dynamic, rank - (product.transpose_b ? 2 : 1),
                                  summed_axes(product, rank), multiply, as_row);
  return {scaled_with_epilogue(b, sums, product.epilogue, in)};
}

template <>
std::vector<Value> decompose(Builder& b, const DynamicConvolutionDescriptor& convolution, const CompositeInputs& in) {
  // The border stands for 0, so it must hold the zero point, which the plain convolution does not know.
  const size_t rank = in[0].rank();
  ConvolutionDescriptor unpadded = sums_of(convolution);
  PadDescriptor border{.before = Shape(rank, 0), .after = Shape(rank, 0)};
  for (size_t axis = 0; axis < unpadded.window.size(); ++axis) {
    std::swap(border.before[1 + axis], unpadded.window[axis].pad_before);
    std::swap(border.after[1 + axis], unpadded.window[axis].pad_after);
  }
  const Value x = b.pad(in[0], border, b.reshape(in[Dynamic::kZeroPointInput], {}));
  const auto convolve = [&](const Value& weights) { return b.apply(unpadded, {x, weights}); };
  const auto as_pixel = [&](const Value& sums) { return b.reshape(sums, {sums.elements()}); };
  const Value sums = centred_sums(b, in, convolution.dynamic, 0, summed_axes(convolution, rank), convolve, as_pixel);
  return {scaled_with_epilogue(b, sums, convolution.epilogue, in)};
}

}  // namespace tercel
