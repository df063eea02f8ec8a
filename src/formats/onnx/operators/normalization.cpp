// Normalisations and softmax.

#include "formats/onnx/operators/normalization.h"

#include <algorithm>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"
#include "graph/definitions/window.h"

namespace tercel::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

/// An input with a value for each channel of `x` [N, C, ...].
Value per_channel_input(Builder& b, const OnnxNode& node, size_t index, const Value& x) {
  const Value values = node.input(index);
  if (values.rank() == 0 || values.extent(0) != x.extent(1)) {
    invalid("{} must have a value for each of the {} channels of {}", node.describe_input(index), x.extent(1),
            node.describe_input(0));
  }
  return b.cast(values, x.type());
}

/// x * scale + shift along the channels. At opset 7, BatchNormalization's factors also span the axes after those.
Value scale_and_shift(Builder& b, const Value& x, const Value& scale, const Value& shift) {
  const auto over_channels = [&](const Value& values) {
    Shape shape = values.shape();
    shape.insert(0, 1);
    shape.resize(x.rank(), 1);
    return b.reshape(values, shape);
  };
  return b.add(b.mul(x, over_channels(scale)), over_channels(shift));
}

struct Moments {
  Value mean;
  Value variance;
};

Moments moments_of(Builder& b, const Value& x, const AxisSet& axes, bool keep_axes) {
  const Value mean = b.reduce(ReduceOperation::Mean, x, axes, true);
  const Value deviation = b.sub(x, mean);
  const Value variance = b.reduce(ReduceOperation::Mean, b.mul(deviation, deviation), axes, keep_axes);
  return {b.reshape(mean, variance.shape()), variance};
}

Value standard_deviation(Builder& b, const OnnxNode& node, const Value& variance) {
  return b.sqrt(b.add(variance, b.scalar_like(variance, node.real("epsilon", kDefaultEpsilon))));
}

/// Before opset 14, a node asks for the batch's own statistics by having the outputs for them, read or not.
bool is_training(const OnnxNode& node) {
  bool names_statistics = false;
  for (size_t index = 1; index < node.output_count(); ++index) {
    names_statistics = names_statistics || !node.output_name(index).empty();
  }
  return node.flag("training_mode", node.opset() < 14 && names_statistics);
}

Operands import_batch_normalization(Builder& b, const OnnxNode& node) {
  const Value given = node.input_of_rank_at_least(0, 1);
  const Value x = given.rank() == 1 ? b.unsqueeze(given, Shape{1}) : given;
  const Moments running{per_channel_input(b, node, 3, x), per_channel_input(b, node, 4, x)};
  const bool training = is_training(node);
  const AxisSet averaged = axis_range(0, node.flag("spatial", true) ? x.rank() : 1).reset(1);
  const Moments used = training ? moments_of(b, x, averaged, false) : running;

  const Value scale = b.div(per_channel_input(b, node, 1, x), standard_deviation(b, node, used.variance));
  const Value shift = b.sub(per_channel_input(b, node, 2, x), b.mul(used.mean, scale));
  const Value y = b.reshape(scale_and_shift(b, x, scale, shift), given.shape());
  if (!training) {
    return {y};
  }
  const double momentum = node.real("momentum", 0.9F);
  const auto updated = [&](const Value& before, const Value& now) {
    return b.add(b.mul(before, b.scalar_like(x, momentum)), b.mul(now, b.scalar_like(x, 1 - momentum)));
  };
  return {y, updated(running.mean, used.mean), updated(running.variance, used.variance)};
}

/// The scale and the shift have `factors` values each: one for each channel, or for each group.
Value normalize_groups(Builder& b, const OnnxNode& node, const Value& x, int64_t groups, int64_t factors) {
  const auto vector_at = [&](size_t index) {
    if (node.stored_input(index).elements() != factors) {
      invalid("{} must have a value for each of the {} {} of {}", node.describe_input(index), factors,
              factors == x.extent(1) ? "channels" : "groups", node.describe_input(0));
    }
    return b.reshape(b.cast(node.input(index), x.type()), {factors});
  };
  const GroupNormalizeDescriptor normalize{.groups = groups, .epsilon = node.real("epsilon", kDefaultEpsilon)};
  return b.apply(normalize, {x, vector_at(1), vector_at(2)});
}

Value import_instance_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 3);
  return normalize_groups(b, node, x, std::max<int64_t>(x.extent(1), 1), x.extent(1));
}

Value import_group_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  const int64_t groups = node.integer("num_groups");
  // Before opset 21, the scale and bias are for each group.
  const bool scales_groups = node.opset() < 21 && node.stored_input(1).elements() == groups;
  return normalize_groups(b, node, x, groups, scales_groups ? groups : x.extent(1));
}

NormalizeDescriptor over_trailing_axes(const OnnxNode& node, const Value& x, bool subtract_mean) {
  return {.axes = axis_range(normalize_axis(node.integer("axis", -1), x.rank()), x.rank()),
          .epsilon = node.real("epsilon", kDefaultEpsilon),
          .subtract_mean = subtract_mean};
}

Operands import_layer_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const NormalizeDescriptor normalize = over_trailing_axes(node, x, true);
  const Value y = normalize_and_scale(b, normalize, x, node.input(1), node.optional_input(2));
  if (!node.wants_output(1) && !node.wants_output(2)) {
    return {y};
  }
  const Moments moments = moments_of(b, b.cast(x, DataType::Float32), normalize.axes, true);
  return {y, Operand::in_float32(moments.mean),
          Operand::in_float32(b.unary(UnaryOperation::Reciprocal, standard_deviation(b, node, moments.variance)))};
}

Value import_rms_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const NormalizeDescriptor normalize = over_trailing_axes(node, x, false);
  return scale.type() == x.type() ? normalize_and_scale(b, normalize, x, scale, {})
                                  : b.mul(b.cast(b.apply(normalize, {x}), scale.type()), scale);
}

/// ONNX Runtime's form can also give the inverse of the root mean square.
Operands import_simplified_layer_normalization(Builder& b, const OnnxNode& node) {
  const Value y = import_rms_normalization(b, node);
  if (!node.wants_output(1)) {
    return {y};
  }
  const Value x = b.cast(node.input(0), DataType::Float32);
  const Value mean_square = b.reduce(ReduceOperation::Mean, b.mul(x, x), over_trailing_axes(node, x, false).axes, true);
  return {y, Operand::in_float32(b.unary(UnaryOperation::Reciprocal, standard_deviation(b, node, mean_square)))};
}

Value import_mean_variance_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape listed = node.has("axes") ? Shape(node.integers("axes")) : Shape{0, 2, 3};
  const Moments moments =
      moments_of(b, x, listed.empty() ? axis_range(0, x.rank()) : normalize_axes(listed, x.rank()), true);
  // Unlike other normalisations, it adds its epsilon after the square root.
  return b.div(b.sub(x, moments.mean), b.add(b.sqrt(moments.variance), b.scalar_like(x, node.real("epsilon", 1e-9F))));
}

/// Before the operator joined the standard, it worked on each channel of the batch, or on all together.
Value import_early_mean_variance_normalization(Builder& b, const OnnxNode& node) {
  if (node.has("axes")) {
    return import_mean_variance_normalization(b, node);
  }
  const Value x = node.input_of_rank_at_least(0, 3);
  const AxisSet axes = axis_range(0, 1) | axis_range(node.flag("across_channels") ? 1 : 2, x.rank());
  const Moments moments = moments_of(b, x, axes, true);
  const Value centred = b.sub(x, moments.mean);
  return node.flag("normalize_variance", true) ? b.div(centred, b.sqrt(moments.variance)) : centred;
}

Value import_lp_normalization(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) {
    invalid("p is {}, but must be 1 or 2", p);
  }
  const AxisSet axis = normalize_axes(Shape{node.integer("axis", -1)}, x.rank());
  const Value sum = b.reduce(ReduceOperation::Sum, p == 1 ? b.abs(x) : b.mul(x, x), axis, true);
  const Value is_zero = b.compare(ComparisonOperation::Equal, sum, b.scalar_like(x, 0));
  return b.div(x, b.select(is_zero, b.scalar_like(x, 1), p == 1 ? sum : b.sqrt(sum)));
}

Value import_lrn(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  WindowAxis neighbours{.kernel = node.integer("size")};
  pad_same(neighbours, x.extent(1));
  // The pool takes the channels for a spatial axis, and the pixels for its channels.
  const Value squares = b.reshape(b.mul(x, x), {x.extent(0), x.extent(1), extent_product(x.shape(), 2, x.rank())});
  const PoolingDescriptor average{
      .operation = PoolingOperation::Average, .window = {neighbours}, .count_padding = true};
  const Value mean = b.reshape(b.apply(average, {squares}), x.shape());
  const Value base =
      b.add(b.mul(mean, b.scalar_like(x, node.real("alpha", 1e-4F))), b.scalar_like(x, node.real("bias", 1)));
  return b.div(x, b.pow(base, b.scalar_like(x, node.real("beta", 0.75F))));
}

template <bool Logarithm>
Value import_softmax(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) {
    return b.softmax(x, node.integer("axis", -1), Logarithm);
  }
  // All the axes from `axis` on count as one.
  const size_t axis = normalize_axis(node.integer("axis", x.rank() == 1 ? 0 : 1), x.rank());
  Shape rows(x.shape().begin(), x.shape().begin() + axis);
  rows.push_back(extent_product(x.shape(), axis, x.rank()));
  return b.reshape(b.softmax(b.reshape(x, rows), -1, Logarithm), x.shape());
}

constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization",
     import_batch_normalization,
     {.inputs = 5, .outputs = 3, .attributes = "epsilon:float momentum:float spatial:flag training_mode:flag"}},
    {"GroupNormalization", import_group_normalization, {.inputs = 3, .attributes = "epsilon:float num_groups:int"}},
    {"InstanceNormalization", import_instance_normalization, {.inputs = 3, .attributes = "epsilon:float"}},
    {"LRN", import_lrn, {.attributes = "alpha:float beta:float bias:float size:int"}},
    {"LayerNormalization",
     import_layer_normalization,
     {.inputs = 3, .outputs = 3, .attributes = "axis:int epsilon:float"}},
    {"LogSoftmax", import_softmax<true>, {.attributes = "axis:int"}},
    {"LpNormalization", import_lp_normalization, {.attributes = "axis:int p:int=1|2"}},
    {"MeanVarianceNormalization", import_mean_variance_normalization, {.attributes = "axes:ints epsilon:float"}},
    {"MeanVarianceNormalization",
     import_early_mean_variance_normalization,
     {.until = 8, .attributes = "across_channels:flag axes:ints normalize_variance:flag"}},
    {"RMSNormalization",
     import_rms_normalization,
     {.inputs = 2, .attributes = "axis:int epsilon:float", .typed_like = 1}},
    {"SimplifiedLayerNormalization",
     import_simplified_layer_normalization,
     {.inputs = 2,
      .outputs = 2,
      .attributes = "axis:int epsilon:float",
      .typed_like = 1}},  // ONNX Runtime's, though in the standard domain.
    {"Softmax", import_softmax<false>, {.attributes = "axis:int"}},
};

}  // namespace

Value normalize_and_scale(Builder& b, const NormalizeDescriptor& normalize, const Value& x, const Value& scale,
                          const Value& shift) {
  const auto is_per_channel = [&](const Value& factor) { return factor.shape() == Shape{x.extent(-1)}; };
  if (is_last_axis(normalize.axes, x.rank()) && is_per_channel(scale) && (!shift || is_per_channel(shift))) {
    return b.apply(normalize, {x, scale, shift});
  }
  const Value scaled = b.mul(b.apply(normalize, {x}), scale);
  return shift ? b.add(scaled, shift) : scaled;
}

std::span<const Operator> normalization_operators() {
  return kNormalizationOperators;
}

}  // namespace tercel::onnx
