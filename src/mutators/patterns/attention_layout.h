#pragma once

#include <optional>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A stack of matrices inside a value, and a number that multiplies them.
struct HeadsView {
  ValueId source;
  HeadLayout layout;
  float factor = 1;
};

/// The same matrices, `shape`, in the furthest value before `heads.source` that strides can reach. With
/// `through_factors` it also looks through multiplications by a number, while the factor stays moderate.
HeadsView trace_heads(const Graph& graph, const HeadsView& heads, const Shape& shape, bool through_factors);

}  // namespace tercel
