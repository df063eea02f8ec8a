#pragma once

#include "tercel/sdk/permutation_vector.h"

namespace tercel {

/// reshape(transpose(x, p), shape), written as transpose(reshape(transpose(x, before), middle), after), with as much
/// of the reordering as possible done last. For example, NHWC transposed to NCHW and reshaped to [N, C, H * W] is the
/// same as NHWC reshaped to [N, H * W, C] and then transposed.
struct ReshapeCommutation {
  PermutationVector before;
  Shape middle;
  PermutationVector after;

  /// `before` moves no data, so the transpose has passed the reshape whole. That needs the axes that the reshape
  /// merges to be neighbours in x.
  bool is_free;
};

/// `source` is the shape of x, which must not be empty.
ReshapeCommutation commute_with_reshape(const Shape& source, const PermutationVector& p, const Shape& shape);

}  // namespace tercel
