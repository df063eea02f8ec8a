#include <algorithm>

#include "backends/reference/operations.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/strided_copy.h"
#include "graph/axes.h"
#include "graph/definitions/pad_border.h"
#include "graph/slice_bounds.h"

namespace tercel::reference {
namespace {

/// Fills `output` with the elements of `input` that lie `strides` apart, from element `first` on.
void read_strided(const ITensorHandle& input, int64_t first, const Strides& strides, ITensorHandle& output) {
  if (output.info().elements() != 0) {
    const int64_t size = element_size(input);
    StridedCopy(output.shape(), strides, output.strides(), size)
        .run(bytes_of(input) + first * size, output.map_for_writing());
  }
}

/// Puts all of `input` inside `output`, from element `first` on.
void write_block(const ITensorHandle& input, int64_t first, ITensorHandle& output) {
  if (input.info().elements() != 0) {
    const int64_t size = element_size(input);
    StridedCopy(input.shape(), input.strides(), output.strides(), size)
        .run(input.map(), writable_bytes_of(output) + first * size);
  }
}

void copy_bytes(const QueueDescriptor& queue) {
  std::copy_n(bytes_of(*queue.inputs[0]), queue.inputs[0]->info().bytes(), writable_bytes_of(*queue.outputs[0]));
}

/// Fills both borders of one axis from the `extent` slices that lie between them.
void repeat_into_border(PadMode mode, size_t axis, int64_t before, int64_t extent, ITensorHandle& output) {
  const AroundAxis padded = around_axis(output.shape(), axis);
  const int64_t slice = padded.inner * element_size(output);
  for (int64_t outer = 0; outer < padded.outer; ++outer) {
    std::byte* interior = writable_bytes_of(output) + (outer * padded.extent + before) * slice;
    for (int64_t position = -before; position < padded.extent - before; ++position) {
      if (position < 0 || position >= extent) {
        std::copy_n(interior + border_source(mode, position, extent) * slice, slice, interior + position * slice);
      }
    }
  }
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<CopyDescriptor>& queue) {
  copy_bytes(queue);
}

template <>
void compute(const QueueDescriptorWithParameters<ReshapeDescriptor>& queue) {
  copy_bytes(queue);
}

template <>
void compute(const QueueDescriptorWithParameters<BitCastDescriptor>& queue) {
  copy_bytes(queue);
}

template <>
void compute(const QueueDescriptorWithParameters<TransposeDescriptor>& queue) {
  const ITensorHandle& x = *queue.inputs[0];
  read_strided(x, 0, queue.parameters.dim_mappings.apply(x.strides()), *queue.outputs[0]);
}

template <>
void compute(const QueueDescriptorWithParameters<SliceDescriptor>& queue) {
  const ITensorHandle& x = *queue.inputs[0];
  const int64_t first = first_sliced_element(queue);
  Strides strides = x.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] *= used_step(queue.parameters, axis);
  }
  read_strided(x, first, strides, *queue.outputs[0]);
}

template <>
void compute(const QueueDescriptorWithParameters<SplitDescriptor>& queue) {
  const size_t axis = queue.parameters.axis;
  const Strides strides = queue.inputs[0]->strides();
  int64_t start = 0;
  for (ITensorHandle* part : queue.outputs) {
    read_strided(*queue.inputs[0], start * strides[axis], strides, *part);
    start += part->shape()[axis];
  }
}

template <>
void compute(const QueueDescriptorWithParameters<ConcatDescriptor>& queue) {
  const size_t axis = queue.parameters.axis;
  const int64_t stride = queue.outputs[0]->strides()[axis];
  int64_t start = 0;
  for (const ITensorHandle* part : queue.inputs) {
    write_block(*part, start * stride, *queue.outputs[0]);
    start += part->shape()[axis];
  }
}

template <>
void compute(const QueueDescriptorWithParameters<BroadcastDescriptor>& queue) {
  const ITensorHandle& x = *queue.inputs[0];
  read_strided(x, 0, broadcast_strides(x.shape(), x.shape().size()), *queue.outputs[0]);
}

template <>
void compute(const QueueDescriptorWithParameters<PadDescriptor>& queue) {
  const PadDescriptor& pad = queue.parameters;
  const ITensorHandle& x = *queue.inputs[0];
  ITensorHandle& y = *queue.outputs[0];
  const Strides strides = y.strides();
  if (pad.mode == PadMode::Constant) {
    read_strided(*queue.inputs[1], 0, Strides(strides.size(), 0), y);
  }

  int64_t first = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    first += pad.before[axis] * strides[axis];
  }
  write_block(x, first, y);

  // Each axis copies whole slices, so the last one to touch a corner leaves it right.
  for (size_t axis = 0; pad.mode != PadMode::Constant && axis < strides.size(); ++axis) {
    if (y.shape()[axis] != x.shape()[axis]) {
      repeat_into_border(pad.mode, axis, pad.before[axis], x.shape()[axis], y);
    }
  }
}

}  // namespace tercel::reference
