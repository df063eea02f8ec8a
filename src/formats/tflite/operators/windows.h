#pragma once

// Slices at run-time offsets, for DYNAMIC_UPDATE_SLICE and StableHLO's gather and scatter. They become a Gather or a
// ScatterNd of rows, whose indices the graph computes, so the offsets cause no graph break.

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace tercel::tflite {

/// `count` slices of one shape in a tensor, whose starts are run-time data.
struct Windows {
  int64_t count;
  Shape extents;
  std::vector<Value> starts;  ///< For each axis: int64 [count], or an empty Value for zeros.
  bool may_overhang = true;   ///< A window may reach outside the tensor.
};

/// Clamps each start so that its window lies inside this shape.
Windows moved_inside(Builder& b, Windows windows, const Shape& shape);

/// [count, extents...], for windows that are inside.
Value gather_windows(Builder& b, const Value& x, const Windows& windows);

/// `x`, combined with `updates`, which holds the windows' elements in order. Those that overhang are dropped.
Value scatter_windows(Builder& b, ScatterOperation operation, const Value& x, const Windows& windows,
                      const Value& updates);

}  // namespace tercel::tflite
