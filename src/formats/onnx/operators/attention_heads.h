#pragma once

#include <cstdint>
#include <optional>

#include "formats/onnx/node.h"
#include "graph/builder.h"

// What the importers of attention share: bringing inputs into the form of heads, [batch, heads, positions, size], and
// building masks. `scores` is the type and shape [batch, heads, queries, keys] that a mask will be added to.

namespace tercel::onnx {

/// From [batch, positions, heads * size].
Value split_heads(Builder& b, const Value& x, int64_t heads);
Value merge_heads(Builder& b, const Value& heads);

/// `past`, if there is one, and then `heads`.
Value after_past(Builder& b, const Value& past, const Value& heads);

/// The attribute "scale" of ONNX Runtime's operators, for which 0 is the same as none.
std::optional<float> nonzero_scale(const OnnxNode& node);

/// [..., queries, keys]: whether a key is at most `left` positions before a query and `right` after it. `positions`
/// [..., queries, 1] are those of the queries among the keys. A negative bound is none; with neither, this is empty.
Value is_in_window(Builder& b, const TensorInfo& scores, const Value& positions, int64_t left, int64_t right);

/// [queries, 1]: the positions of the queries, from `first` on. That may be [batch, 1, 1, 1], and so add those axes.
Value query_positions(Builder& b, const TensorInfo& scores, const Value& first);

/// [batch, 1, 1, keys]: whether a key lies before its sequence's entry in `ends` [batch].
Value is_before(Builder& b, const TensorInfo& scores, const Value& ends);

/// 0 where `is_visible`, and `penalty` elsewhere, in the type of the scores.
Value mask_bias(Builder& b, const TensorInfo& scores, const Value& is_visible, double penalty);

/// The sum of two masks, of which the first may be absent.
Value add_masks(Builder& b, const Value& first, const Value& second);

}  // namespace tercel::onnx
