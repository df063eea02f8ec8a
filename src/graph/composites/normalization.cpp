#include <vector>

#include "core/errors.h"
#include "graph/axes.h"
#include "graph/composites/composite.h"

namespace tercel {

template <>
Outputs infer(const NormalizeDescriptor& normalize, const Operands& in) {
  for (size_t axis = 0; axis < normalize.axes.size(); ++axis) {
    if (normalize.axes[axis]) {
      expect_axis(in[0], axis);
    }
  }
  for (const size_t factor : {NormalizeDescriptor::kScaleInput, NormalizeDescriptor::kShiftInput}) {
    in.expect_optional(factor, "scale and the shift", {in[0].type, {in[0].channels()}});
    if (in.optional(factor) != nullptr && !is_last_axis(normalize.axes, in[0].rank())) {
      invalid("a scale or a shift needs {} to be normalised over its last axis alone", to_string(in[0].shape));
    }
  }
  return in.of_type(0, kFloats);
}

template <>
std::vector<Value> decompose(Builder& b, const NormalizeDescriptor& normalize, const CompositeInputs& in) {
  const auto mean = [&](const Value& x) { return b.reduce(ReduceOperation::Mean, x, normalize.axes, true); };
  const DataType type = in[0].type();
  const Value x = b.cast(in[0], type == DataType::Float64 ? type : in.statistics_type);
  const Value centred = normalize.subtract_mean ? b.sub(x, mean(x)) : x;
  const Value variance = mean(b.mul(centred, centred));
  const Value normalized = b.cast(b.div(centred, b.sqrt(b.add(variance, b.scalar_like(x, normalize.epsilon)))), type);

  const Value scale = in[NormalizeDescriptor::kScaleInput];
  const Value shift = in[NormalizeDescriptor::kShiftInput];
  const Value scaled = scale ? b.mul(normalized, scale) : normalized;
  return {shift ? b.add(scaled, shift) : scaled};
}

template <>
Outputs infer(const GroupNormalizeDescriptor& normalize, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  expect_axis(x, 1);
  if (normalize.groups < 1 || x.shape[1] % normalize.groups != 0) {
    invalid("the channels of {} do not divide into {} groups", to_string(x.shape), normalize.groups);
  }
  in.expect(1, "scale", {x.type, {in[1].elements() == normalize.groups ? normalize.groups : x.shape[1]}});
  in.expect(2, "shift", in[1]);
  return x;
}

template <>
std::vector<Value> decompose(Builder& b, const GroupNormalizeDescriptor& normalize, const CompositeInputs& in) {
  const Value x = in[0];
  Shape grouped = x.shape();
  if (normalize.groups != x.extent(1)) {
    grouped[1] /= normalize.groups;
    grouped.insert(1, normalize.groups);
  }
  const NormalizeDescriptor each_group{.axes = axis_range(2, grouped.size()), .epsilon = normalize.epsilon};
  const Value normalized = b.apply(each_group, {b.reshape(x, grouped)});

  // Axis 1 must run along what the scale and the shift do: the groups, or the channels.
  const Value y = b.reshape(normalized, in[1].elements() == normalize.groups ? grouped : x.shape());
  return {b.reshape(b.add(b.mul(y, b.along_axis(in[1], 1, y.rank())), b.along_axis(in[2], 1, y.rank())), x.shape())};
}

}  // namespace tercel
