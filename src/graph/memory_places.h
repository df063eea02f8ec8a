#pragma once

#include <cstdint>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Where a value lies in memory. A view (a sub-tensor) may be a view of another view, and `root` is the value at the
/// end of that chain, which owns the buffer.
struct MemoryPlace {
  ValueId root;
  int64_t offset;      ///< In elements.
  int64_t row_stride;  ///< In elements.
};

MemoryPlace memory_place(const Graph& graph, ValueId value);

inline bool is_strided_view(const Graph& graph, ValueId value) {
  return memory_place(graph, value).row_stride != graph.info(value).channels();
}

}  // namespace tercel
