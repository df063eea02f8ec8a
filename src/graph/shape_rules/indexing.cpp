#include <algorithm>

#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

void append_extents(Shape& shape, const Shape& from, size_t first, size_t last) {
  for (size_t axis = first; axis < last; ++axis) {
    shape.push_back(from[axis]);
  }
}

void expect_common_batch(const TensorInfo& x, const TensorInfo& indices, size_t batch_dims) {
  if (batch_dims > std::min(x.rank(), indices.rank()) ||
      !std::equal(x.shape.begin(), x.shape.begin() + batch_dims, indices.shape.begin())) {
    invalid("the input {} and the indices {} must share their first {} axes", to_string(x.shape),
            to_string(indices.shape), batch_dims);
  }
}

TensorInfo infer_scatter(ScatterOperation operation, const Operands& in, const TensorInfo& gathered) {
  in.expect(2, "updates", gathered);
  return operation == ScatterOperation::Replace ? in[0] : in.of_type(0, kNumbersAndBool);
}

}  // namespace

template <>
Outputs infer(const GatherDescriptor& gather, const Operands& in) {
  const TensorInfo& indices = in.of_type(1, DataType::Int64);
  expect_axis(in[0], gather.axis);
  expect_common_batch(in[0], indices, gather.batch_dims);
  if (gather.axis < gather.batch_dims) {
    invalid("axis {} is one of the {} batch axes, but must follow them", gather.axis, gather.batch_dims);
  }
  Shape shape(in[0].shape.begin(), in[0].shape.begin() + gather.axis);
  append_extents(shape, indices.shape, gather.batch_dims, indices.rank());
  append_extents(shape, in[0].shape, gather.axis + 1, in[0].rank());
  return TensorInfo{in[0].type, shape};
}

template <>
Outputs infer(const GatherElementsDescriptor& gather, const Operands& in) {
  const TensorInfo& indices = in.of_type(1, DataType::Int64);
  expect_axis(in[0], gather.axis);
  expect_rank(indices, in[0].rank(), "indices");
  for (size_t axis = 0; axis < indices.rank(); ++axis) {
    if (axis != gather.axis && indices.shape[axis] > in[0].shape[axis]) {
      invalid("the indices {} are larger than the input {} along axis {}", to_string(indices.shape),
              to_string(in[0].shape), axis);
    }
  }
  return TensorInfo{in[0].type, indices.shape};
}

template <>
Outputs infer(const GatherNdDescriptor& gather, const Operands& in) {
  const TensorInfo& indices = in.of_type(1, DataType::Int64);
  expect_common_batch(in[0], indices, gather.batch_dims);
  const size_t indexed_axes = gather.batch_dims + static_cast<size_t>(indices.channels());
  if (indices.rank() <= gather.batch_dims || indexed_axes > in[0].rank()) {
    invalid("the indices {} address {} axes, but the input is {}", to_string(indices.shape), indexed_axes,
            to_string(in[0].shape));
  }
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  append_extents(shape, in[0].shape, indexed_axes, in[0].rank());
  return TensorInfo{in[0].type, shape};
}

template <>
Outputs infer(const ScatterElementsDescriptor& scatter, const Operands& in) {
  return infer_scatter(scatter.operation, in, infer(GatherElementsDescriptor{.axis = scatter.axis}, in)[0]);
}

template <>
Outputs infer(const ScatterNdDescriptor& scatter, const Operands& in) {
  return infer_scatter(scatter.operation, in, infer(GatherNdDescriptor{}, in)[0]);
}

template <>
Outputs infer(const NonZeroDescriptor& /*non_zero*/, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kNumbersAndBool);
  return {{DataType::Int64, {x.elements(), static_cast<int64_t>(x.rank())}}, {DataType::Int64, {}}};
}

template <>
Outputs infer(const UniqueDescriptor& /*unique*/, const Operands& in) {
  expect_rank(in.of_type(0, kNumbersAndBool), 2, "input of Unique");
  const TensorInfo per_row{DataType::Int64, {in[0].shape[0]}};
  return {per_row, per_row, per_row, {DataType::Int64, {}}};
}

}  // namespace tercel
