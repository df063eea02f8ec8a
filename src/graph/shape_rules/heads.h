#pragma once

// The checks that attention, rotary embedding and the cache update share. `heads` is [batch, heads, rows, columns].

#include "graph/shape_rules/operands.h"

namespace tercel {

/// Throws unless all the heads that `layout` addresses lie inside `input`. `heads` is not empty.
void expect_heads_within(const TensorInfo& input, const HeadLayout& layout, const Shape& heads);

/// Checks the inputs that rotate `heads`: the cosines at `first`, and then the sines and the optional positions.
void expect_rotation(const Operands& in, size_t first, const TensorInfo& heads);

inline bool has_rotation(const Operands& in, size_t first) {
  return in.optional(first) != nullptr || in.optional(first + 1) != nullptr || in.optional(first + 2) != nullptr;
}

}  // namespace tercel
