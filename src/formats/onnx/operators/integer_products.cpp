// Products that give their int32 sums as they are, and the dynamic quantization that feeds them.

#include <algorithm>
#include <functional>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/convolution.h"
#include "formats/onnx/operators/scaling.h"
#include "formats/onnx/operators/sliding_window.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/axes.h"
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

/// Whether a descriptor can hold the first operand's zero point.
bool is_fixed(const Scaling& scaling) {
  return scaling.is_listed() && scaling.listed().is_per_tensor();
}

/// The sums of (x - zx)(w - zw). A zero point that no descriptor can hold stays data, and is corrected for:
///   sum (x - zx)(w - zw) = sum x w - sum x zw - zx sum (w - zw)
/// `product` multiplies x by the weights given, and `weight_sums` adds up those of each output channel.
Value centred_product(Builder& b, const Scaling& of_x, const Value& weights, const Scaling& of_weights,
                      const std::function<Value(const Value&, const IntegerArithmetic&)>& product,
                      const std::function<Value(const Value&)>& weight_sums) {
  const IntegerArithmetic arithmetic{
      .input_zero_points = {is_fixed(of_x) ? of_x.listed().zero_points[0] : 0},
      .weight_zero_points = of_weights.is_listed() ? of_weights.listed().zero_points : std::vector<int32_t>{0}};
  Value sums = product(weights, arithmetic);
  if (!of_weights.is_listed()) {
    sums = b.sub(sums, product(b.broadcast(of_weights.zero_point(), weights.shape()), arithmetic));
  }
  if (!is_fixed(of_x)) {
    const auto wide = [&](const Value& x) { return b.cast(x, DataType::Int32); };
    const Value centred = b.sub(wide(weights), wide(of_weights.zero_point()));
    sums = b.sub(sums, b.mul(wide(of_x.zero_point()), weight_sums(centred)));
  }
  return sums;
}

Value import_conv_integer(Builder& b, const OnnxNode& node) {
  const Factor image = factor_at(node, 0, 2);
  const Factor weights = factor_at(node, 1, 3);
  ConvolutionDescriptor convolution = convolution_of(node);
  if (image.zero_point && image.zero_point.elements() != 1) {
    invalid("tensor {}: it must have one zero point, but has {}", quote(image.name), node.describe_input(2));
  }
  const Scaling of_image = scaling_of(b, image, 1);
  Value x = b.channels_last(image.integers);
  if (!is_fixed(of_image)) {
    // The border stands for 0, so it must hold the zero point, which the convolution does not know.
    PadDescriptor border{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
    for (size_t axis = 0; axis < convolution.window.size(); ++axis) {
      std::swap(border.before[1 + axis], convolution.window[axis].pad_before);
      std::swap(border.after[1 + axis], convolution.window[axis].pad_after);
    }
    x = b.pad(x, border, of_image.zero_point());
  }
  const auto convolve = [&](const Value& filters, const IntegerArithmetic& arithmetic) {
    convolution.quantized = arithmetic;
    return b.apply(convolution, {x, b.channels_last(filters)});
  };
  const auto sum_filters = [&](const Value& filters) {
    return b.reduce(ReduceOperation::Sum, filters, axis_range(1, filters.rank()), false);
  };
  return b.channels_first(
      centred_product(b, of_image, weights.integers, scaling_of(b, weights, 0), convolve, sum_filters));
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
  const auto multiply = [&](const Value& columns, const IntegerArithmetic& arithmetic) {
    return b.apply(MatMulDescriptor{.quantized = arithmetic},
                   {b.with_rank(left.integers, rank), columns.rank() == 2 ? columns : b.with_rank(columns, rank)});
  };
  const auto sum_columns = [&](const Value& columns) {
    return b.reduce(ReduceOperation::Sum, columns, normalize_axes(Shape{-2}, columns.rank()), true);
  };
  const Scaling of_left = scaling_of(b, left, -2);
  if (!is_fixed(of_left) && of_left.zero_point().rank() != 0 && of_left.zero_point().extent(-1) != 1) {
    invalid("tensor {}: its zero points are {}, but must not vary within a row", quote(left.name),
            to_string(left.zero_point.shape()));
  }
  Value sums = centred_product(b, of_left, right.integers, scaling_of(b, right, -1), multiply, sum_columns);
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
