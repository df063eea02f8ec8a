#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

TensorInfo reduced(TensorInfo info, const AxisSet& axes) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis]) {
      info = with_extent(info, axis, 1);
    }
  }
  return info;
}

}  // namespace

template <>
Outputs infer(const ReduceDescriptor& reduce, const Operands& in) {
  return reduced(in.of_type(0, reduce.operation >= ReduceOperation::Max ? kNumbersAndBool : kNumbers), reduce.axes);
}

template <>
Outputs infer(const ArgReduceDescriptor& reduce, const Operands& in) {
  const TensorInfo output = with_extent({DataType::Int64, in.of_type(0, kNumbersAndBool).shape}, reduce.axis, 1);
  if (in[0].elements() == 0 && output.elements() != 0) {
    invalid("axis {} of {} is empty, so it has no extreme", reduce.axis, to_string(in[0].shape));
  }
  return output;
}

template <>
Outputs infer(const CumulativeDescriptor& cumulative, const Operands& in) {
  expect_axis(in[0], cumulative.axis);
  return in.of_type(0, kNumbers);
}

template <>
Outputs infer(const TopKDescriptor& top, const Operands& in) {
  const TensorInfo values = with_extent(in.of_type(0, kNumbers), top.axis, top.k);
  if (top.k < 0 || top.k > in[0].shape[top.axis]) {
    invalid("k is {}, but axis {} of {} allows 0 to {}", top.k, top.axis, to_string(in[0].shape),
            in[0].shape[top.axis]);
  }
  return {values, {DataType::Int64, values.shape}};
}

template <>
Outputs infer(const SoftmaxDescriptor& softmax, const Operands& in) {
  expect_axis(in[0], softmax.axis);
  return in.of_type(0, kFloats);
}

}  // namespace tercel
