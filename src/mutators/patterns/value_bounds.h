#pragma once

#include <limits>
#include <unordered_map>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Each element of a tensor lies between these, or is NaN. By default nothing is known.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// The narrowest bounds that hold both.
Bounds hull(Bounds a, Bounds b);

Bounds operator+(Bounds a, Bounds b);

/// Interval arithmetic on a graph: what is known at planning time about the elements of a value. For example,
/// (1 - cast(flags)) * -10000 lies between -10000 and 0 if the flags are bool.
class BoundsAnalysis {
 public:
  explicit BoundsAnalysis(const Graph& graph) : graph_(graph) {}

  Bounds of(ValueId value, int depth = 0);

 private:
  Bounds derive(ValueId value, int depth);

  const Graph& graph_;
  std::unordered_map<ValueId, Bounds> known_;  // All the layers of a transformer read one mask.
};

}  // namespace tercel
