#pragma once

// Depth-first tiling ("layer fusion"). Run one after another, the layers of an inverted residual block write a tensor
// six times as wide as their input, which leaves the cache before it is read. Here each layer of a chain makes only the
// lines that the next one needs, into a line buffer: a ring of a few lines, of which each thread has its own.
//
// Take a 1x1, a depthwise 3x3 and a 1x1 layer, where a task is one line of the output. For line 10 the last layer asks
// the depthwise one for its line 10, and that asks the first for lines 9 to 11. If this thread has just made line 9,
// two of those are still in the buffer, and only line 11 is computed, over line 8.
//
// A chain may start with elementwise operations, as a prologue. That is how the scales of squeeze-and-excite reach the
// next convolution with no pass of their own.
//
// Each layer runs its own kernels on the same values, so the bits are those of the separate layers. The plan calls this
// method "depth_first". cost_model.h has the rules for where it pays.

#include <optional>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

std::optional<ChainOffer> offer_depth_first(const Graph& graph, std::span<const Node* const> nodes,
                                            const Target& target);

}  // namespace tercel::cpu
