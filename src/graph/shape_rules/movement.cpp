#include <algorithm>

#include "core/arithmetic.h"
#include "graph/axes.h"
#include "graph/shape_rules/operands.h"

namespace tercel {

template <>
Outputs infer(const CopyDescriptor& /*copy*/, const Operands& in) {
  return in[0];
}

template <>
Outputs infer(const ReshapeDescriptor& reshape, const Operands& in) {
  if (element_count(reshape.shape) != in[0].elements()) {
    invalid("the input {} has {} elements, but the new shape {} needs {}", to_string(in[0].shape), in[0].elements(),
            to_string(reshape.shape), element_count(reshape.shape));
  }
  return TensorInfo{in[0].type, reshape.shape};
}

template <>
Outputs infer(const BitCastDescriptor& cast, const Operands& in) {
  const TensorInfo output{cast.type, cast.shape};
  if (output.type == DataType::Bool || output.bytes() != in[0].bytes()) {
    invalid("the bytes of {} cannot be read as {}", to_string(in[0]), to_string(output));
  }
  return output;
}

template <>
Outputs infer(const TransposeDescriptor& transpose, const Operands& in) {
  expect_rank(in[0], transpose.dim_mappings.size(), "input of this permutation");
  return TensorInfo{in[0].type, transpose.dim_mappings.apply(in[0].shape)};
}

template <>
Outputs infer(const SliceDescriptor& slice, const Operands& in) {
  const TensorInfo& x = in[0];
  const bool run_time_starts = in.optional(1) != nullptr;
  in.expect_optional(1, "starts", {DataType::Int64, {static_cast<int64_t>(x.rank())}});
  expect_rank(x, slice.shape.size(), "input of this slice");
  expect_rank(x, slice.steps.size(), "input of this slice");
  expect_rank(x, run_time_starts ? x.rank() : slice.starts.size(), "input of this slice");
  const bool empty = element_count(slice.shape) == 0;
  for (size_t axis = 0; axis < x.rank() && !empty; ++axis) {
    const int64_t step = slice.steps[axis];
    const int64_t first = !run_time_starts ? slice.starts[axis] : step < 0 ? x.shape[axis] - 1 : 0;
    const int64_t last = checked_add(first, checked_mul(slice.shape[axis] - 1, step));
    if (step == 0 || std::min(first, last) < 0 || std::max(first, last) >= x.shape[axis]) {
      invalid("{} elements from {} in steps of {} do not fit in axis {} of {}", slice.shape[axis], first, step, axis,
              to_string(x.shape));
    }
  }
  return TensorInfo{x.type, slice.shape};
}

template <>
Outputs infer(const SplitDescriptor& split, const Operands& in) {
  std::vector<TensorInfo> outputs;
  int64_t total = 0;
  for (const int64_t size : split.sizes) {
    outputs.push_back(with_extent(in[0], split.axis, size));
    total = checked_add(total, size);
  }
  if (outputs.empty() || total != in[0].shape[split.axis]) {
    invalid("{} parts that add up to {} do not split axis {} of {}", outputs.size(), total, split.axis,
            to_string(in[0].shape));
  }
  return outputs;
}

template <>
Outputs infer(const ConcatDescriptor& concat, const Operands& in) {
  const TensorInfo common = with_extent(in[0], concat.axis, 0);
  int64_t total = 0;
  for (size_t index = 0; index < in.size(); ++index) {
    if (with_extent(in[index], concat.axis, 0) != common) {
      invalid("{} and {} cannot be joined along axis {}: their types and other extents must be equal", to_string(in[0]),
              to_string(in[index]), concat.axis);
    }
    total = checked_add(total, in[index].shape[concat.axis]);
  }
  return with_extent(common, concat.axis, total);
}

template <>
Outputs infer(const BroadcastDescriptor& broadcast, const Operands& in) {
  expect_rank(in[0], broadcast.shape.size(), "input of this broadcast");
  if (broadcast_shapes(in[0].shape, broadcast.shape) != broadcast.shape) {
    invalid("{} cannot be broadcast to {}", to_string(in[0].shape), to_string(broadcast.shape));
  }
  return TensorInfo{in[0].type, broadcast.shape};
}

template <>
Outputs infer(const PadDescriptor& pad, const Operands& in) {
  TensorInfo output = in[0];
  expect_rank(output, pad.before.size(), "input of these pads");
  expect_rank(output, pad.after.size(), "input of these pads");
  if (in.of_type(1, output.type).elements() != 1) {
    invalid("the padding value must be one element, but found {}", to_string(in[1]));
  }
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    if (pad.before[axis] < 0 || pad.after[axis] < 0) {
      invalid("the pads {} and {} must not be negative", pad.before[axis], pad.after[axis]);
    }
    const int64_t border = checked_add(pad.before[axis], pad.after[axis]);
    if (pad.mode != PadMode::Constant && output.shape[axis] == 0 && border != 0) {
      invalid("axis {} of {} is empty, so it can be padded only with a constant", axis, to_string(in[0].shape));
    }
    output.shape[axis] = checked_add(output.shape[axis], border);
  }
  return output;
}

}  // namespace tercel
