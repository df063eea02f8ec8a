// QuantizeLinear, DequantizeLinear, and the operators that are a float one between those two.

#include <algorithm>
#include <vector>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/casts.h"
#include "formats/onnx/operators/scaling.h"
#include "formats/onnx/operators/sliding_window.h"

namespace tercel::onnx {
namespace {

Value parameter(const OnnxNode& node, size_t index) {
  return node.has_input(index) ? node.stored_input(index) : Value();
}

Granularity granularity_of(const OnnxNode& node) {
  return {.axis = node.integer("axis", 1), .block_size = node.integer("block_size", 0)};
}

/// An attribute that names a float type, or float32 without it.
DataType float_type(const OnnxNode& node, std::string_view name) {
  const int64_t code = node.integer(name, 0);
  const DataType type = code != 0 ? to_data_type(code) : DataType::Float32;
  if (!is_float(type)) {
    invalid("attribute '{}' is {}, but must be a float type", name, to_string(type));
  }
  return type;
}

Value dequantized(Builder& b, const OnnxNode& node, size_t index, Granularity granularity) {
  const Value& x = node.stored_input(index);
  return Scaling(b, node.input_name(index), x.info(), node.stored_input(index + 1), parameter(node, index + 2),
                 granularity, is_narrow(node.operand(index).type().value()))
      .dequantize(x);
}

Value import_dequantize_linear(Builder& b, const OnnxNode& node) {
  const DataType type = float_type(node, "output_dtype");
  const Value reals = dequantized(b, node, 0, granularity_of(node));
  return is_half(type) ? reals : b.cast(reals, type);
}

/// The type that output_dtype gives, or else that of the zero point.
DataType quantized_type(const OnnxNode& node) {
  if (const int64_t code = node.integer("output_dtype", 0); code != 0) {
    return to_data_type(code);
  }
  return node.has_input(2) ? node.operand(2).declared_type.value_or(node.stored_input(2).type()) : DataType::UInt8;
}

Value import_quantize_linear(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const DataType type = quantized_type(node);
  const DataType wide = widened_type(type);
  const Value& scale = node.stored_input(1);
  const Scaling scaling(b, node.output_name(0), {wide, x.shape()},
                        is_integer(scale.type()) ? b.cast(scale, DataType::Float32) : scale, parameter(node, 2),
                        granularity_of(node), is_narrow(type));
  if (wide == DataType::Float32) {
    return cast_to(b, scaling.unrounded(x), type, {.saturates = node.flag("saturate", true)});
  }
  Value y = scaling.quantize(x, float_type(node, "precision"));
  if (!is_narrow(type)) {
    return y;
  }
  const int values = 1 << bits_of_narrow(type);
  const int lowest = wide == DataType::Int8 ? -values / 2 : 0;
  return b.min(b.max(y, b.scalar(wide, lowest)), b.scalar(wide, lowest + values - 1));
}

/// A QLinear node, seen as its float operator's operands and result.
class QLinear {
 public:
  /// Resolves the parameters first, since a graph break between the operator and its Quantize would keep it in float.
  QLinear(Builder& b, const OnnxNode& node) : builder_(b), node_(node), layout_(node.op().quantized) {
    for (size_t index = 0; index < node.input_count(); ++index) {
      const bool is_scale = (index > 0 && layout_.has_integers_at(index - 1)) || index == layout_.output_scale;
      for (const size_t position : {index, index + 1}) {
        if (is_scale && node.has_input(position)) {
          b.resolve(node.stored_input(position));
        }
      }
    }
  }

  /// The operand whose integers are the input `index`. A list of scales runs along `axis`.
  OnnxNode::StandIn operand(size_t index, int64_t axis) const {
    return {index, dequantized(builder_, node_, index, {.axis = axis})};
  }

  /// One with a single scale, and with its channels first.
  OnnxNode::StandIn operand(size_t index) const {
    expect_single(index + 1, node_.input_name(index));
    const Value x = operand(index, 0).value;
    return {index, is_channels_last() ? builder_.channels_first(x) : x};
  }

  /// A layer's int32 bias, which is on the scale of its sums. The channels are its last axis.
  OnnxNode::StandIn bias(size_t index, int64_t channels) const {
    if (!node_.has_input(index)) {
      return {index, {}};
    }
    Builder& b = builder_;
    Value sums = b.with_rank(node_.stored_input(index), std::max<size_t>(node_.stored_input(index).rank(), 1));
    Shape shape = sums.shape();
    shape.back() = shape.back() == 1 ? channels : shape.back();
    if (sums.type() != DataType::Int32 || shape.back() != channels) {
      invalid("{} is the bias, so it must be int32 with {} channels", node_.describe_input(index), channels);
    }
    if (channels > std::max(kMaxListedScales, node_.stored_input(3).elements())) {
      unsupported("{} is empty, but has {} channels; the limit is {}", node_.describe_input(3), channels,
                  kMaxListedScales);
    }
    sums = b.broadcast(sums, shape);

    const double input_scale = b.resolve_float(node_.stored_input(1));
    const std::vector<double> weight_scales = b.resolve_floats(node_.stored_input(4));
    std::vector<float> scales(weight_scales.empty() ? 0 : static_cast<size_t>(channels));
    for (size_t channel = 0; channel < scales.size(); ++channel) {
      // The groups of a transposed convolution share their scales.
      scales[channel] = static_cast<float>(input_scale * weight_scales[channel % weight_scales.size()]);
    }
    const Value scale = b.literal({DataType::Float32, {std::ssize(scales)}}, scales.data());
    return {index, Scaling(b, node_.input_name(index), sums.info(), scale, {}, {.axis = -1}).dequantize(sums)};
  }

  Value apply(std::string_view op_type, const std::vector<OnnxNode::StandIn>& operands) const {
    return node_.import_as(op_type, node_.opset(), operands);
  }

  /// Quantizes the float operator's result. A list of scales runs along `axis`.
  Value output(const Value& reals, std::optional<int64_t> axis = {}) const {
    const size_t scale = layout_.output_scale.value_or(0);
    if (!axis) {
      expect_single(scale, node_.output_name(0));
    }
    const Value y = is_channels_last() ? builder_.channels_last(reals) : reals;
    const DataType type = node_.stored_input(node_.has_input(scale + 1) ? scale + 1 : layout_.first).type();
    return Scaling(builder_, node_.output_name(0), {type, y.shape()}, node_.stored_input(scale),
                   parameter(node_, scale + 1), {.axis = axis.value_or(0)})
        .quantize(y);
  }

 private:
  bool is_channels_last() const { return node_.flag("channels_last"); }

  void expect_single(size_t scale, std::string_view tensor) const {
    for (const size_t index : {scale, scale + 1}) {
      if (node_.has_input(index) && node_.stored_input(index).elements() != 1) {
        invalid("tensor {}: it must have one scale and one zero point, but has {}", quote(tensor),
                node_.describe_input(index));
      }
    }
  }

  Builder& builder_;
  const OnnxNode& node_;
  const QuantizedLayout& layout_;
};

/// "QLinearAdd" is "Add", and so on.
std::string_view float_operator(const OnnxNode& node) {
  return node.op().name.substr(std::string_view("QLinear").size());
}

/// For the operators whose operands all have one scale each.
Value import_qlinear(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  std::vector<OnnxNode::StandIn> operands;
  for (size_t index = 0; index < node.input_count(); ++index) {
    if (node.op().quantized.has_integers_at(index)) {
      operands.push_back(q.operand(index));
    }
  }
  return q.output(q.apply(float_operator(node), operands));
}

template <bool Transposed>
Value import_qlinear_conv(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  const OnnxNode::StandIn x = q.operand(0);
  const OnnxNode::StandIn weights = q.operand(3, Transposed ? 1 : 0);
  const int64_t channels =
      Transposed ? checked_mul(weights.value.extent(1), node.integer("group", 1)) : weights.value.extent(0);
  if (node.has_input(8) && node.stored_input(8).shape() != Shape{channels}) {
    invalid("{} is the bias, so it must be [{}]", node.describe_input(8), channels);
  }
  return q.output(q.apply(float_operator(node), {x, weights, q.bias(8, channels)}));
}

Value import_qlinear_mat_mul(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  return q.output(q.apply("MatMul", {q.operand(0, -2), q.operand(3, -1)}), -2);
}

Value import_qgemm(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  const int64_t columns = node.flag("transB") ? 0 : 1;
  const OnnxNode::StandIn left = q.operand(0);
  const OnnxNode::StandIn right = q.operand(3, columns);
  OnnxNode::StandIn bias = q.bias(6, right.value.extent(columns));
  if (const float alpha = node.real("alpha", 1); bias.value && alpha != 1) {
    bias.value = b.mul(bias.value, b.scalar_like(bias.value, alpha));
  }
  const Value y = q.apply("Gemm", {left, right, bias});
  return node.has_input(7) ? q.output(y) : y;
}

Value import_qlinear_softmax(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  // The default axis is the last whatever the opset, as it is for Softmax from opset 13.
  return q.output(node.import_as("Softmax", node.has("axis") ? node.integer("opset") : 13, {q.operand(0)}));
}

Value import_qlinear_where(Builder& b, const OnnxNode& node) {
  const QLinear q(b, node);
  return q.output(q.apply("Where", {{0, node.input(0)}, q.operand(1), q.operand(4)}));
}

Value import_nhwc_max_pool(Builder& b, const OnnxNode& node) {
  return b.channels_last(node.import_as("MaxPool", node.opset(), {{0, b.channels_first(node.input(0))}}));
}

constexpr QuantizedLayout kOneOperand{.count = 1, .output_scale = 3};
constexpr QuantizedLayout kTwoOperands{.count = 2, .output_scale = 6};

constexpr Operator kDequantizeLinear{"DequantizeLinear",
                                     import_dequantize_linear,
                                     {.inputs = 3, .attributes = "axis:int block_size:int output_dtype:type"},
                                     {.count = 1}};
constexpr Operator kQLinearConv{
    "QLinearConv",
    import_qlinear_conv<false>,
    {.inputs = 9, .attributes = "channels_last:flag group:int", .shared_attributes = kWindowAttributes},
    kTwoOperands};
constexpr Operator kQuantizeLinear{
    "QuantizeLinear",
    import_quantize_linear,
    {.inputs = 3,
     .attributes = "axis:int block_size:int output_dtype:type precision:int saturate:flag",
     .typed_like = 2},
    {.output_scale = 1}};

constexpr Operator kQuantizedOperators[] = {
    kDequantizeLinear,
    kQLinearConv,
    {"QLinearMatMul", import_qlinear_mat_mul, {.inputs = 8}, kTwoOperands},
    kQuantizeLinear,
};

constexpr Operator kMicrosoftQuantizedOperators[] = {
    kDequantizeLinear,
    {"NhwcMaxPool", import_nhwc_max_pool, {.attributes = "ceil_mode:flag", .shared_attributes = kWindowAttributes}},
    {"QGemm",
     import_qgemm,
     {.inputs = 9, .attributes = "alpha:float transA:int transB:int"},
     {.count = 2, .output_scale = 7}},
    {"QLinearAdd", import_qlinear, {.inputs = 8}, kTwoOperands},
    {"QLinearAveragePool",
     import_qlinear,
     {.inputs = 5,
      .attributes = "ceil_mode:flag channels_last:flag count_include_pad:flag",
      .shared_attributes = kWindowAttributes},
     kOneOperand},
    {"QLinearConcat",
     import_qlinear,
     {.inputs = kAnyNumber, .attributes = "axis:int"},
     {.first = 2, .count = QuantizedLayout::kAll, .output_scale = 0}},
    kQLinearConv,
    {"QLinearConvTranspose",
     import_qlinear_conv<true>,
     {.inputs = 9,
      .attributes = "channels_last:flag group:int output_padding:ints output_shape:ints",
      .shared_attributes = kWindowAttributes},
     kTwoOperands},
    {"QLinearGlobalAveragePool", import_qlinear, {.inputs = 5, .attributes = "channels_last:flag"}, kOneOperand},
    {"QLinearLeakyRelu", import_qlinear, {.inputs = 5, .attributes = "alpha:float"}, kOneOperand},
    {"QLinearMul", import_qlinear, {.inputs = 8}, kTwoOperands},
    {"QLinearReduceMean", import_qlinear, {.inputs = 5, .attributes = "axes:ints keepdims:flag"}, kOneOperand},
    {"QLinearSigmoid", import_qlinear, {.inputs = 5}, kOneOperand},
    {"QLinearSoftmax", import_qlinear_softmax, {.inputs = 5, .attributes = "axis:int opset:int"}, kOneOperand},
    {"QLinearWhere", import_qlinear_where, {.inputs = 9}, {.first = 1, .count = 2, .output_scale = 7}},
    kQuantizeLinear,
};

}  // namespace

std::span<const Operator> quantized_operators() {
  return kQuantizedOperators;
}

std::span<const Operator> microsoft_quantized_operators() {
  return kMicrosoftQuantizedOperators;
}

}  // namespace tercel::onnx
