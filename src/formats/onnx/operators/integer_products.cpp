// Products that give their int32 sums as they are, and the dynamic quantization that feeds them.

#include <algorithm>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/convolution.h"
#include "formats/onnx/operators/scaling.h"
#include "formats/onnx/operators/sliding_window.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/located_error.h"

namespace tercel::onnx {
namespace {

/// An operand of a product.
struct Factor {
  std::string_view name;
  Value integers;
  Value zero_point;  ///< May be absent.
};

Factor factor_at(const OnnxNode& node, size_t index, size_t zero_point) {
  const Value& x = node.stored_input(index);
  if (x.type() != DataType::Int8 && x.type() != DataType::UInt8) {
    invalid("{} is {}, but must be int8 or uint8", node.describe_input(index), to_string(x.type()));
  }
  return {node.input_name(index), x, node.optional_input(zero_point)};
}

Scaling scaling_of(Builder& b, const Factor& factor, int64_t axis) {
  return {b, factor.name, factor.integers.info(), {}, factor.zero_point, {.axis = axis}};
}

/// Whether the layer's zero points are constants that a descriptor can hold. Otherwise it is a dynamic one.
bool is_static(const Scaling& of_x, const Scaling& of_weights) {
  return of_x.is_listed() && of_x.listed().is_per_tensor() && of_weights.is_listed();
}

IntegerArithmetic static_arithmetic(const Scaling& of_x, const Scaling& of_weights) {
  return {.input_zero_points = {of_x.listed().zero_points[0]}, .weight_zero_points = of_weights.listed().zero_points};
}

DynamicArithmetic dynamic_arithmetic(const Scaling& of_weights) {
  return of_weights.is_listed() ? DynamicArithmetic{of_weights.listed().zero_points} : DynamicArithmetic{};
}

Value import_conv_integer(Builder& b, const OnnxNode& node) {
  const Factor image = factor_at(node, 0, 2);
  const Factor filters = factor_at(node, 1, 3);
  ConvolutionDescriptor convolution = convolution_of(node);
  if (image.zero_point && image.zero_point.elements() != 1) {
    invalid("tensor {}: it must have one zero point, but has {}", quote(image.name), node.describe_input(2));
  }
  const Scaling of_image = scaling_of(b, image, 1);
  const Scaling of_weights = scaling_of(b, filters, 0);
  const Value x = b.channels_last(image.integers);
  const Value weights = b.channels_last(filters.integers);
  if (is_static(of_image, of_weights)) {
    convolution.quantized = static_arithmetic(of_image, of_weights);
    return b.channels_first(b.apply(convolution, {x, weights}));
  }
  const DynamicConvolutionDescriptor dynamic{
      .window = convolution.window, .groups = convolution.groups, .dynamic = dynamic_arithmetic(of_weights)};
  const Value weight_zero_points =
      of_weights.is_listed() ? Value() : b.with_rank(of_weights.zero_point(), weights.rank());
  return b.channels_first(
      b.apply(dynamic, {x, weights, {}, {}, b.with_rank(of_image.zero_point(), x.rank()), weight_zero_points}));
}

/// NumPy's matmul, where the left factor may have a zero point for each row and the right one for each column.
Value integer_mat_mul(Builder& b, Factor left, Factor right) {
  const size_t left_rank = left.integers.rank();
  const size_t right_rank = right.integers.rank();
  if (left_rank == 0 || right_rank == 0) {
    invalid("tensors {} and {} must each have an axis", quote(left.name), quote(right.name));
  }
  left.integers = b.with_rank(left.integers, std::max<size_t>(left_rank, 2));
  right.integers = right_rank == 1 ? b.unsqueeze(right.integers, Shape{-1}) : right.integers;
  const size_t rank = std::max(left.integers.rank(), right.integers.rank());
  const Scaling of_left = scaling_of(b, left, -2);
  if (of_left.zero_point().rank() != 0 && of_left.zero_point().extent(-1) != 1) {
    invalid("tensor {}: its zero points are {}, but must not vary within a row", quote(left.name),
            to_string(left.zero_point.shape()));
  }
  const Scaling of_right = scaling_of(b, right, -1);
  const Value x = b.with_rank(left.integers, rank);
  const Value weights = right.integers.rank() == 2 ? right.integers : b.with_rank(right.integers, rank);
  Value sums;
  if (is_static(of_left, of_right)) {
    sums = b.apply(MatMulDescriptor{.quantized = static_arithmetic(of_left, of_right)}, {x, weights});
  } else {
    const Value weight_zero_points =
        of_right.is_listed() ? Value() : b.with_rank(of_right.zero_point(), weights.rank());
    sums = b.apply(DynamicMatMulDescriptor{.dynamic = dynamic_arithmetic(of_right)},
                   {x, weights, {}, {}, b.with_rank(of_left.zero_point(), rank), weight_zero_points});
  }
  sums = left_rank == 1 ? b.squeeze(sums, Shape{-2}) : sums;
  return right_rank == 1 ? b.squeeze(sums, Shape{-1}) : sums;
}

Value import_mat_mul_integer(Builder& b, const OnnxNode& node) {
  return integer_mat_mul(b, factor_at(node, 0, 2), factor_at(node, 1, 3));
}

/// The first input as uint8, its scale and its zero point, which cover its range and 0.
Operands import_dynamic_quantize_linear(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  if (x.type() != DataType::Float32) {
    invalid("{} is {}, but must be float32", node.describe_input(0), to_string(x.type()));
  }
  const std::vector<Value> outputs = b.apply_many(DynamicQuantizeDescriptor{}, {x});
  return {outputs.begin(), outputs.end()};
}

/// The scale at `index` of the operand at `operand`, shaped for the product's columns.
Value product_scale(Builder& b, const OnnxNode& node, size_t operand, size_t index, const Value& sums) {
  const Value scale = node.input(index);
  return blame_tensor(node.input_name(operand), [&] {
    check_scales(b, node.stored_input(index));
    if (scale.elements() != 1 && scale.rank() == 1 && scale.extent(0) != sums.extent(-1)) {
      invalid("its scales are {}, but the product needs a single one or [{}]", to_string(scale.shape()),
              sums.extent(-1));
    }
    return scale.elements() == 1 ? b.reshape(scale, {}) : scale;
  });
}

Value scaled_sums(Builder& b, const Value& sums, const Value& scale, const Value& bias) {
  const Value reals = b.mul(b.cast(sums, DataType::Float32), scale);
  return bias ? b.add(reals, bias) : reals;
}

Value import_mat_mul_integer_to_float(Builder& b, const OnnxNode& node) {
  const Value sums = integer_mat_mul(b, factor_at(node, 0, 4), factor_at(node, 1, 5));
  const Value left_scale = product_scale(b, node, 0, 2, sums);
  return scaled_sums(b, sums, b.mul(left_scale, product_scale(b, node, 1, 3, sums)), node.optional_input(6));
}

Value import_dynamic_quantize_mat_mul(Builder& b, const OnnxNode& node) {
  const Operands left = import_dynamic_quantize_linear(b, node);
  const Value sums = integer_mat_mul(b, {node.input_name(0), left[0].tensor, left[2].tensor}, factor_at(node, 1, 3));
  return scaled_sums(b, sums, b.mul(left[1].tensor, product_scale(b, node, 1, 2, sums)), node.optional_input(4));
}

constexpr Operator kIntegerProductsOperators[] = {
    {"ConvInteger",
     import_conv_integer,
     {.inputs = 4, .attributes = "group:int", .shared_attributes = kWindowAttributes}},
    {"DynamicQuantizeLinear", import_dynamic_quantize_linear, {.outputs = 3}},
    {"MatMulInteger", import_mat_mul_integer, {.inputs = 4}},
};

constexpr Operator kMicrosoftIntegerProductsOperators[] = {
    {"DynamicQuantizeMatMul", import_dynamic_quantize_mat_mul, {.inputs = 5}},
    {"MatMulIntegerToFloat", import_mat_mul_integer_to_float, {.inputs = 7}},
};

}  // namespace

std::span<const Operator> integer_product_operators() {
  return kIntegerProductsOperators;
}

std::span<const Operator> microsoft_integer_product_operators() {
  return kMicrosoftIntegerProductsOperators;
}

}  // namespace tercel::onnx
