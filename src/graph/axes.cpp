#include "graph/axes.h"

#include "core/errors.h"

namespace tercel {

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    invalid("there is no axis {} in a tensor of rank {}", axis, rank);
  }
  if (rank > kMaxRank) {
    detail::throw_too_many_axes(kMaxRank);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

AxisSet normalize_axes(std::span<const int64_t> axes, size_t rank) {
  AxisSet set;
  for (const int64_t axis : axes) {
    set.set(normalize_axis(axis, rank));
  }
  return set;
}

AxisSet axis_range(size_t first, size_t last) {
  AxisSet set;
  for (size_t axis = first; axis < last; ++axis) {
    set.set(axis);
  }
  return set;
}

int64_t extent_product(const Shape& shape, size_t first, size_t last) {
  return first < last ? element_count({shape.begin() + first, last - first}) : 1;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      invalid("the shapes {} and {} do not broadcast: extents must be equal or 1", to_string(a), to_string(b));
    }
  }
  return result;
}

bool keeps_element_order(const PermutationVector& permutation, const Shape& shape) {
  size_t previous = 0;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    if (shape[permutation[axis]] != 1 && std::exchange(previous, permutation[axis]) > permutation[axis]) {
      return false;
    }
  }
  return true;
}

AroundAxis around_axes(const Shape& shape, size_t first, size_t last) {
  return {extent_product(shape, 0, first), extent_product(shape, first, last),
          extent_product(shape, last, shape.size())};
}

}  // namespace tercel
