#pragma once

// Finds the nodes that must stay in float32 for the sake of what is around them. float16 holds 11 bits, and sizes from
// 6e-5 to 65,504. A layer's activations lie well within that, but these often do not:
//
//   x / max(sqrt(sum(x * x)), 1e-12)   The squares overflow from x = 256 on, and the epsilon becomes 0.
//   log(softmax(x))                    A small probability becomes 0, and its logarithm infinite.
//   int(x * 4000)                      Positions above 2,048 are no longer all there.
//   softmax(q @ k + mask * -1e9)       The mask becomes -infinity, and a row that it hides altogether NaN.
//
// So one pass goes backwards from each sensitive input (OperationProperties), through the elementwise arithmetic that
// makes it, to the first node of another kind; and from each reduction to the squares that it adds up. Another goes
// forwards from each constant that is too large, as far as that may reach.

#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Whether a constant is within float16's range. A mask of -1e9 would become infinite, and an epsilon of 1e-12 zero.
bool survives_float16(const Constant& constant);

/// For each value, whether the node that makes it must not run in float16.
std::vector<bool> find_float16_hazards(const Graph& graph, int threads);

}  // namespace tercel
