// A model may mask its scores several times, by adding (scores + bias) or by filling (where(visible, scores, fill)).
// The two differ: a fill hides a NaN or a huge score, and a sum does not. Attention has one mask, and a threshold,
// `greatest_fill`: an element at or below it is a fill, and any other is added. So the steps are applied to zeros in
// place of the scores:
//
//   where(causal, scores + bias, -1e30)   becomes   mask = where(causal, bias, -1e30), with the threshold -5e29
//
// That is the same only if no element of the bias can reach the threshold, no later step can lift a fill above it, and
// no two added masks can cancel: in floats, (score + 1e30) - 1e30 is 0, but score + (1e30 - 1e30) is the score. Bounds
// on each mask prove those, or else attention is not fused. A single step needs no proof beyond a negative fill.

#include "mutators/patterns/attention_masks.h"

#include <algorithm>

namespace tercel {
namespace {

// Two added masks may cancel by this much. It admits the common mask of -10000 beside a bias of which nothing is
// known, and rounds a score by no more than 2^-10.
constexpr float kLargestCancellation = 0x1p14F;

bool may_cancel(Bounds a, Bounds b) {
  return std::min(a.high, -b.low) > kLargestCancellation || std::min(b.high, -a.low) > kLargestCancellation;
}

}  // namespace

std::optional<MergedMask> merge_masks(Graph& graph, BoundsAnalysis& bounds, std::span<const MaskStep> steps,
                                      const Origin& origin) {
  if (steps.size() == 1 && steps[0].condition == kNoValue) {
    return MergedMask{steps[0].value, std::nullopt};
  }
  // The merged mask so far, where it is to be added and where it is a fill.
  Bounds added{0, 0};
  std::optional<Bounds> filled;
  for (const MaskStep& step : steps) {
    const Bounds own = bounds.of(step.value);
    if (step.condition != kNoValue) {
      filled = hull(filled.value_or(own), own);
    } else if (may_cancel(added, own)) {
      return std::nullopt;
    } else {
      added = added + own;
      filled = filled ? std::optional(*filled + own) : std::nullopt;
    }
  }
  // Half way to zero, so that a fill is still known after it has been rounded to float16.
  MergedMask merged{kNoValue, filled ? std::optional(filled->high / 2) : std::nullopt};
  if (filled && !(*merged.greatest_fill < std::min(added.low, 0.0F))) {
    if (!(filled->high <= AttentionDescriptor::kHidden)) {
      return std::nullopt;
    }
    merged.greatest_fill = filled->high;  // A bias that is this low hides its key just as the fill does.
  }

  for (const MaskStep& step : steps) {
    ValueId& mask = merged.value;
    if (step.condition == kNoValue) {
      mask = mask == kNoValue ? step.value : graph.add(ElementwiseBinaryDescriptor{}, {mask, step.value}, origin);
      continue;
    }
    if (mask == kNoValue) {
      const float zero = 0;
      mask = graph.add_literal({DataType::Float32, Shape(graph.info(step.value).rank(), 1)}, &zero);
    }
    mask =
        graph.add(SelectDescriptor{},
                  {step.condition, step.fills_where ? step.value : mask, step.fills_where ? mask : step.value}, origin);
  }
  return merged;
}

}  // namespace tercel
