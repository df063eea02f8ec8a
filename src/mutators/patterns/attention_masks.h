#pragma once

#include <optional>
#include <span>

#include "mutators/patterns/value_bounds.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// One step between attention's scores and its softmax. `value` is added to the scores; or, with a condition, it is a
/// fill, and takes their place where the condition is `fills_where`.
struct MaskStep {
  ValueId value;
  ValueId condition = kNoValue;
  bool fills_where = true;
};

/// The mask input of an Attention, and its `greatest_fill`.
struct MergedMask {
  ValueId value;
  std::optional<float> greatest_fill;
};

/// Adds the nodes that merge one or more steps, given in the order that they apply. There is no result unless it is
/// certain to have the effect of the steps, on any scores.
std::optional<MergedMask> merge_masks(Graph& graph, BoundsAnalysis& bounds, std::span<const MaskStep> steps,
                                      const Origin& origin);

}  // namespace tercel
