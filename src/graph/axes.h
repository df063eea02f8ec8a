#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/permutation_vector.h"

namespace tercel {

/// Converts an axis that may be negative, counting from the end, to an index. Throws if it is out of range.
size_t normalize_axis(int64_t axis, size_t rank);

/// The same for a list, in which an axis may repeat.
AxisSet normalize_axes(std::span<const int64_t> axes, size_t rank);

/// The axes from `first` up to, but not including, `last`.
AxisSet axis_range(size_t first, size_t last);

inline bool is_last_axis(const AxisSet& axes, size_t rank) {
  return rank != 0 && axes == AxisSet().set(rank - 1);
}

/// The product of the extents from `first` up to, but not including, `last`.
int64_t extent_product(const Shape& shape, size_t first, size_t last);

/// NumPy's broadcasting. Throws if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Whether a transpose moves only axes of extent 1, and so is a reshape.
bool keeps_element_order(const PermutationVector& permutation, const Shape& shape);

/// A tensor seen as [outer, extent, inner], around one axis or several adjacent ones. Around axis 2, [2,3,4,5] is
/// [6,4,5].
struct AroundAxis {
  int64_t outer;
  int64_t extent;
  int64_t inner;
};

AroundAxis around_axes(const Shape& shape, size_t first, size_t last);

inline AroundAxis around_axis(const Shape& shape, size_t axis) {
  return around_axes(shape, axis, axis + 1);
}

}  // namespace tercel
