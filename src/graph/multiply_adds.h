#pragma once

#include "tercel/sdk/graph.h"

namespace tercel {

/// The multiply-accumulates (MACs) of a node's convolutions and matrix products, by the direct algorithm. Other
/// operations count as none.
int64_t multiply_adds(const Graph& graph, const Node& node);

}  // namespace tercel
