#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A tensor, as an offset and strides into a dense value, its source. Unlike in NumPy, an axis may have several
/// strides, as when a reshape has merged axes that a transpose had separated. A later reshape can then split them
/// again.
///
/// For example, [2, 3] transposed and then flattened is one axis of two sub-axes: 3 steps of stride 1, and within each
/// of those, 2 steps of stride 3.
class StridedView {
 public:
  /// Part of an axis, with an extent above 1.
  struct SubAxis {
    size_t axis;
    int64_t extent;
    int64_t stride;

    bool operator==(const SubAxis&) const = default;
  };

  /// How many nodes `traced` looks through. Exporters use fewer.
  static constexpr int kMaxDepth = 16;

  /// The value itself.
  StridedView(const Graph& graph, ValueId value);

  /// Looks back from `value` through reshapes, transposes, slices and broadcasts. With `through_factors` it also looks
  /// through multiplications by a number.
  static StridedView traced(const Graph& graph, ValueId value, bool through_factors = false, int depth = kMaxDepth);

  ValueId source() const { return source_; }
  const Shape& shape() const { return shape_; }
  float factor() const { return factor_; }

  /// Outermost first.
  std::span<const SubAxis> sub_axes(size_t axis) const;

  /// Returns false, and leaves the view unusable, if no strides can give the new shape.
  bool reshape(const Shape& shape);
  void transpose(const PermutationVector& permutation);
  void broadcast(const Shape& shape);

  /// Narrows the view to the stack of matrices `shape` that `layout` finds among its elements. Fails as `reshape` does.
  bool select_heads(const HeadLayout& layout, const Shape& shape);

  /// For a view of [batch, heads, rows, columns], if a HeadLayout can express its strides.
  std::optional<HeadLayout> head_layout() const;

  bool operator==(const StridedView&) const = default;

 private:
  /// The sub-axes of the flattened view, with contiguous ones joined.
  std::vector<SubAxis> joined_sub_axes() const;

  bool narrow(size_t axis, int64_t start, int64_t extent);
  bool follow(const Graph& graph, const Node& node, ValueId output);
  void sort_sub_axes();

  ValueId source_;
  Shape shape_;
  int64_t offset_ = 0;
  float factor_ = 1;
  std::vector<SubAxis> sub_axes_;  // In the order of their axes.
};

}  // namespace tercel
