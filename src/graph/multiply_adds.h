#pragma once

#include "tercel/sdk/graph.h"

namespace tercel {

/// Those of the node's convolutions and matrix products, done directly. Other operations count as none.
int64_t multiply_adds(const Graph& graph, const Node& node);

}  // namespace tercel
