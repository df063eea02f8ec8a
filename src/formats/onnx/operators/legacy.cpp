// The forms that operators had before opset 7, and the experimental operators that left the standard but that
// converters wrote and ONNX Runtime still runs. Most are rewritten to today's operator.

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

constexpr int64_t kModernOpset = 13;

std::vector<OnnxNode::StandIn> own_inputs(const OnnxNode& node) {
  std::vector<OnnxNode::StandIn> inputs;
  inputs.reserve(node.input_count());
  for (size_t index = 0; index < node.input_count(); ++index) {
    inputs.push_back({index, node.optional_input(index)});
  }
  return inputs;
}

Value as_today(const OnnxNode& node, const std::vector<OnnxNode::StandIn>& inputs, int64_t opset = kModernOpset) {
  return node.import_as(node.op().name, opset, inputs);
}

/// `y` with axes of extent 1 after its own, so that its first lies at `axis` of `x`.
Value aligned_at(Builder& b, const Value& x, const Value& y, int64_t axis) {
  const size_t first = normalize_axis(axis, x.rank());
  if (first + y.rank() > x.rank()) {
    invalid("{} does not fit {} from axis {} on", to_string(y.shape()), to_string(x.shape()), axis);
  }
  Shape shape = y.shape();
  shape.resize(x.rank() - first, 1);
  return b.reshape(y, shape);
}

/// Only the second operand is broadcast. Without an axis, its last lies at the first's last, as today.
Value import_one_way_broadcast(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value y = node.input(1);
  const bool has_axis = node.flag("broadcast") && node.has("axis") && y.elements() != 1;
  return as_today(node, {{0, x}, {1, has_axis ? aligned_at(b, x, y, node.integer("axis")) : y}});
}

/// The slopes are one for each channel.
Value import_channel_prelu(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value slopes = node.input(1);
  const bool is_per_channel = slopes.rank() == 1 && x.rank() > 1 && slopes.extent(0) == x.extent(1);
  return as_today(node, {{0, x}, {1, is_per_channel ? aligned_at(b, x, slopes, 1) : slopes}});
}

Value import_unchanged(Builder& /*b*/, const OnnxNode& node) {
  return as_today(node, own_inputs(node));
}

Value import_tested_batch_normalization(Builder& b, const OnnxNode& node) {
  if (!node.flag("is_test") && node.output_count() > 1) {
    unsupported("is_test is not set, and Tercel does not train; export the model in evaluation mode");
  }
  return import_unchanged(b, node);
}

Operands import_tested_dropout(Builder& b, const OnnxNode& node) {
  if (!node.flag("is_test", true) && node.real("ratio", 0.5F) != 0) {
    unsupported("is_test is 0, and Tercel does not train; export the model in evaluation mode");
  }
  const Value x = node.input(0);
  return {x, node.wants_output(1) ? b.full(x.type(), x.shape(), 1) : Value()};
}

/// For a list that has since become the second input.
Value with_list_as_input(Builder& b, const OnnxNode& node, std::string_view name) {
  return as_today(node, {{0, node.input(0)}, {1, b.integers(node.integers(name))}});
}

Value import_first_reshape(Builder& b, const OnnxNode& node) {
  return node.has_input_in_place_of("shape", 1) ? import_unchanged(b, node) : with_list_as_input(b, node, "shape");
}

Value import_first_pad(Builder& b, const OnnxNode& node) {
  return with_list_as_input(b, node, "paddings");
}

Value import_first_concat(Builder& b, const OnnxNode& node) {
  return b.concat(node.inputs(), node.integer("axis", 1));
}

Value import_first_tile(Builder& b, const OnnxNode& node) {
  if (!node.has_input(2)) {
    return import_unchanged(b, node);
  }
  const Value x = node.input(0);
  Shape repeats(x.rank(), 1);
  repeats[normalize_axis(b.resolve_integer(node.input(2)), x.rank())] = b.resolve_integer(node.input(1));
  return b.tile(x, repeats);
}

Value import_first_upsample(Builder& b, const OnnxNode& node) {
  const float scales[] = {1, 1, node.real("height_scale"), node.real("width_scale")};
  return as_today(node, {{0, node.input(0)}, {1, b.literal({DataType::Float32, {4}}, scales)}}, 9);
}

Value times_attribute(Builder& b, const OnnxNode& node, const Value& x, std::string_view name,
                      std::optional<float> fallback = {}) {
  return b.mul(x, b.scalar_like(x, node.real(name, fallback)));
}

Value import_affine(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.add(times_attribute(b, node, x, "alpha", 1), b.scalar_like(x, node.real("beta", 0)));
}

Value import_scale(Builder& b, const OnnxNode& node) {
  return times_attribute(b, node, node.input(0), "scale", 1);
}

template <UnaryOperation Function>
Value import_scaled_activation(Builder& b, const OnnxNode& node) {
  return times_attribute(b, node, b.unary(Function, times_attribute(b, node, node.input(0), "beta")), "alpha");
}

Value import_image_scaler(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 4);
  Value scaled = times_attribute(b, node, x, "scale", 1);
  const std::span<const float> bias = node.reals("bias");
  if (bias.empty()) {
    return scaled;
  }
  check_list_length("bias", bias.size(), x.extent(1));
  const Value shift = b.literal({DataType::Float32, {std::ssize(bias)}}, bias.data());
  return b.add(scaled, aligned_at(b, x, b.cast(shift, x.type()), 1));
}

Value import_crop(Builder& b, const OnnxNode& node) {
  Value x = node.input_of_rank_at_least(0, 4);
  const std::span<const int64_t> border = node.integers("border");  // Left, top, right and bottom.
  const std::span<const int64_t> size = node.integers("scale");     // Height and width.
  check_list_length("border", border.size(), 4);
  check_list_length("scale", size.size(), size.empty() ? 0 : 2);
  for (const int64_t axis : {2, 3}) {
    const int64_t before = border[3 - axis];
    const int64_t after = border[5 - axis];
    const int64_t extent = x.extent(axis);
    if (before < 0 || after < 0 || before > extent || after > extent - before) {
      invalid("borders of {} and {} do not fit axis {} of {}", before, after, axis, node.describe_input(0));
    }
    x = b.slice(x, axis, before, size.empty() ? extent - before - after : size[axis - 2]);
  }
  return x;
}

Value import_dynamic_slice(Builder& /*b*/, const OnnxNode& node) {
  return node.import_as("Slice", kModernOpset, own_inputs(node));
}

constexpr Signature kOneWayBroadcast{.until = 6, .inputs = 2, .attributes = "axis:int broadcast:flag"};

constexpr Operator kLegacyOperators[] = {
    {"Add", import_one_way_broadcast, kOneWayBroadcast},
    {"And", import_one_way_broadcast, kOneWayBroadcast},
    {"BatchNormalization",
     import_tested_batch_normalization,
     {.until = 6, .inputs = 5, .attributes = "epsilon:float is_test:flag momentum:float spatial:flag"}},
    {"Concat", import_first_concat, {.until = 3, .inputs = kAnyNumber, .attributes = "axis:int"}},
    {"Div", import_one_way_broadcast, kOneWayBroadcast},
    {"Dropout", import_tested_dropout, {.until = 6, .outputs = 2, .attributes = "is_test:flag ratio:float"}},
    {"Equal", import_one_way_broadcast, kOneWayBroadcast},
    {"Gemm",
     import_unchanged,
     {.until = 6, .inputs = 3, .attributes = "alpha:float beta:float broadcast:flag transA:int transB:int"}},
    {"Greater", import_one_way_broadcast, kOneWayBroadcast},
    {"Less", import_one_way_broadcast, kOneWayBroadcast},
    {"Mul", import_one_way_broadcast, kOneWayBroadcast},
    {"Or", import_one_way_broadcast, kOneWayBroadcast},
    {"PRelu", import_channel_prelu, {.until = 6, .inputs = 2}},
    {"Pad",
     import_first_pad,
     {.until = 1, .attributes = "mode:string=constant|reflect|edge paddings:ints value:float"}},
    {"Pow", import_one_way_broadcast, kOneWayBroadcast},
    {"Reshape", import_first_reshape, {.until = 4, .inputs = 2, .attributes = "shape:ints"}},
    {"Sub", import_one_way_broadcast, kOneWayBroadcast},
    {"Tile", import_first_tile, {.until = 5, .inputs = 3}},
    {"Upsample",
     import_first_upsample,
     {.until = 6, .attributes = "height_scale:float mode:string=nearest|bilinear width_scale:float"}},
    {"Xor", import_one_way_broadcast, kOneWayBroadcast},

    {"Affine", import_affine, {.attributes = "alpha:float beta:float"}},
    {"Crop", import_crop, {.attributes = "border:ints scale:ints"}},
    {"DynamicSlice", import_dynamic_slice, {.inputs = 4}},
    {"ImageScaler", import_image_scaler, {.attributes = "bias:floats scale:float"}},
    {"ParametricSoftplus",
     import_scaled_activation<UnaryOperation::Softplus>,
     {.attributes = "alpha:float beta:float"}},
    {"Scale", import_scale, {.attributes = "scale:float"}},
    {"ScaledTanh", import_scaled_activation<UnaryOperation::Tanh>, {.attributes = "alpha:float beta:float"}},
};

}  // namespace

std::span<const Operator> legacy_operators() {
  return kLegacyOperators;
}

}  // namespace tercel::onnx
