#pragma once

#include <cstdint>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Where a value lies, once its chain of sub-tensors is followed to the value that owns the memory.
struct MemoryPlace {
  ValueId root;
  int64_t offset;      ///< In elements.
  int64_t row_stride;  ///< In elements.
};

MemoryPlace memory_place(const Graph& graph, ValueId value);

inline bool has_gaps(const Graph& graph, ValueId value) {
  return memory_place(graph, value).row_stride != graph.info(value).channels();
}

}  // namespace tercel
