#pragma once

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "tercel/sdk/queue_descriptors.h"

namespace tercel {

/// The slice's step, or 0 along an axis of one output element. That step is never taken, so it may be huge enough to
/// overflow when it is multiplied by a stride.
inline int64_t used_step(const SliceDescriptor& slice, size_t axis) {
  return slice.shape[axis] > 1 ? slice.steps[axis] : 0;
}

/// The offset in the input of the slice's first element. The starts may be run-time data, so this throws if the slice
/// runs out of the input.
inline int64_t first_sliced_element(const QueueOf<SliceDescriptor>& queue) {
  const SliceDescriptor& slice = queue.parameters;
  const ITensorHandle* given = queue.optional_input(1);
  const int64_t* starts = given != nullptr ? given->data<int64_t>() : slice.starts.data();
  const Shape& extents = queue.inputs.front()->shape();
  const Strides strides = queue.inputs.front()->strides();
  int64_t offset = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t start = starts[axis];
    const int64_t last = checked_add(start, checked_mul(used_step(slice, axis), slice.shape[axis] - 1));
    if (std::min(start, last) < 0 || std::max(start, last) >= extents[axis]) {
      invalid("the slice runs from {} to {} on axis {}, whose extent is {}", start, last, axis, extents[axis]);
    }
    offset += start * strides[axis];
  }
  return offset;
}

}  // namespace tercel
