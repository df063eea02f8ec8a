#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>

#include "tercel/shape.h"

namespace tercel {

/// An order of axes, as in NumPy's transpose: output axis `i` comes from input axis `(*this)[i]`.
class TERCEL_API PermutationVector {
 public:
  PermutationVector() = default;

  /// Throws if an axis is repeated or out of range.
  explicit PermutationVector(std::span<const int64_t> dim_mappings);
  PermutationVector(std::initializer_list<int64_t> dim_mappings)
      : PermutationVector(std::span(dim_mappings.begin(), dim_mappings.size())) {}

  static PermutationVector identity(size_t rank);

  /// From NCHW to NHWC, at any rank from 2. The inverse goes back.
  static PermutationVector channels_last(size_t rank);

  size_t size() const { return dim_mappings_.size(); }
  size_t operator[](size_t axis) const { return dim_mappings_[axis]; }
  bool is_identity() const;

  /// Undoes this permutation. Arm NN's Permute is a transpose by the inverse.
  PermutationVector inverse() const;

  /// The one transpose that equals this one followed by `next`.
  PermutationVector then(const PermutationVector& next) const;

  /// Reorders anything that has one value per axis: [2,3,4] with {1,2,0} gives [3,4,2].
  template <typename PerAxisValues>
  PerAxisValues apply(const PerAxisValues& values) const {
    PerAxisValues permuted = values;
    for (size_t axis = 0; axis < size(); ++axis) {
      permuted[axis] = values[(*this)[axis]];
    }
    return permuted;
  }

  bool operator==(const PermutationVector&) const = default;

 private:
  PerAxis<uint8_t> dim_mappings_;
};

}  // namespace tercel
