#pragma once

#include "tercel/sdk/graph.h"

namespace tercel {

/// Those of the node's convolutions and matrix products, done directly. Other operations count as none.
int64_t multiply_adds(const Graph& graph, const Node& node);

/// The same for one operation, in floating point, since a product of two sizes can overflow.
double multiply_adds(const Descriptor& descriptor, std::span<const TensorInfo* const> inputs, const TensorInfo& output);

}  // namespace tercel
