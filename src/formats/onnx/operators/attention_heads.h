#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "formats/onnx/node.h"
#include "graph/builder.h"
#include "graph/composites/attention.h"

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

/// As in "input 'past_key'", for errors at run time. It has no shape, since a plan may serve many.
std::string input_label(const OnnxNode& node, size_t index);

/// Lets a query see the keys at most `before` positions before it and `after` after it; a negative bound is none. The
/// other operands must be set.
void set_window(AttentionOperands& in, int64_t before, int64_t after, std::optional<int64_t> first_position);

/// A CacheUpdate of input `index`. A cache of half precision is not widened: `fresh` is rounded to it.
Value update_cache(Builder& b, const OnnxNode& node, size_t index, CacheUpdateDescriptor update, const Value& fresh,
                   const Value& starts);

/// [batch, 1, 1, keys]: whether a key lies before its sequence's entry in `ends` [batch].
Value is_before(Builder& b, const TensorInfo& scores, const Value& ends);

/// 0 where `is_visible`, and `penalty` elsewhere, in the type of the scores.
Value mask_bias(Builder& b, const TensorInfo& scores, const Value& is_visible, double penalty);

/// The sum of two masks, of which the first may be absent.
Value add_masks(Builder& b, const Value& first, const Value& second);

}  // namespace tercel::onnx
