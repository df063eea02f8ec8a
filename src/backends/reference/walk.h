#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/cancellation.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel::reference {

/// The strides with which a dense tensor is read when it is broadcast to `rank` axes.
inline Strides broadcast_strides(const Shape& shape, size_t rank) {
  const Strides dense = dense_strides(shape);
  Strides strides(rank - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(shape[axis] == 1 ? 0 : dense[axis]);
  }
  return strides;
}

/// An N-dimensional iterator. It visits the positions of a shape in row-major order, as an offset into each of `N`
/// tensors, which have strides of their own.
template <size_t N>
class Walk {
 public:
  using Offsets = std::array<int64_t, N>;

  Walk(const Shape& shape, const std::array<Strides, N>& strides) : count_(element_count(shape)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) {
        Axis& added = axes_[rank_++];
        added.extent = shape[axis];
        for (size_t tensor = 0; tensor < N; ++tensor) {
          added.steps[tensor] = strides[tensor][axis];
        }
      }
    }
  }

  int64_t count() const { return count_; }

  /// Calls `visit(index, offsets)`, where `index` counts the positions from 0.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    const size_t outer_rank = rank_ == 0 ? 0 : rank_ - 1;
    const Axis row = axes_[outer_rank];
    std::array<int64_t, kMaxRank> position{};
    Offsets row_start{};
    CancellationPoll poll;
    for (int64_t first = 0; first < count_; first += row.extent) {
      Offsets offsets = row_start;
      for (int64_t index = first; index < first + row.extent; ++index) {
        poll.advance();
        visit(index, offsets);
        row.move(offsets, 1);
      }
      for (size_t axis = outer_rank; axis-- > 0;) {
        axes_[axis].move(row_start, 1);
        if (++position[axis] < axes_[axis].extent) {
          break;
        }
        axes_[axis].move(row_start, -axes_[axis].extent);
        position[axis] = 0;
      }
    }
  }

 private:
  struct Axis {
    int64_t extent = 1;
    Offsets steps{};

    void move(Offsets& offsets, int64_t distance) const {
      for (size_t tensor = 0; tensor < N; ++tensor) {
        offsets[tensor] += distance * steps[tensor];
      }
    }
  };

  std::array<Axis, kMaxRank> axes_{};  // Without those of extent 1, so that rows are long.
  size_t rank_ = 0;
  int64_t count_;
};

/// Walks `shape`, and dense operands that broadcast to it.
template <typename... Shapes>
Walk<sizeof...(Shapes)> broadcast_walk(const Shape& shape, const Shapes&... operands) {
  return {shape, {broadcast_strides(operands, shape.size())...}};
}

}  // namespace tercel::reference
