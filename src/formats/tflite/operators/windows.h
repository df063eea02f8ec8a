#pragma once

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace tercel::tflite {

/// Boxes of one shape in a tensor, at places that are data.
struct Windows {
  int64_t count;
  Shape extents;
  std::vector<Value> starts;  ///< For each axis: int64 [count], or an empty Value for zeros.
  bool may_overhang = true;
};

/// With each start moved no further than it must be for the window to lie inside this shape.
Windows moved_inside(Builder& b, Windows windows, const Shape& shape);

/// [count, extents...], for windows that are inside.
Value gather_windows(Builder& b, const Value& x, const Windows& windows);

/// `x`, combined with `updates`, which holds the windows' elements in order. Those that overhang are dropped.
Value scatter_windows(Builder& b, ScatterOperation operation, const Value& x, const Windows& windows,
                      const Value& updates);

}  // namespace tercel::tflite
