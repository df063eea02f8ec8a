#pragma once

#include <cstdint>
#include <optional>

#include "formats/onnx/node.h"
#include "graph/builder.h"

// The steps that every form of attention shares. Heads are [batch, heads, positions, size].

namespace tercel::onnx {

/// From [batch, positions, heads * size].
Value split_heads(Builder& b, const Value& x, int64_t heads);
Value merge_heads(Builder& b, const Value& heads);

/// `past`, if there is one, and then `heads`.
Value after_past(Builder& b, const Value& past, const Value& heads);

/// [batch, heads, queries, keys]. Without a `scale`, it is 1 / sqrt(size). Here and in `weigh_values`, neighbouring
/// query heads share a head of keys or values where those are fewer.
Value attention_scores(Builder& b, const Value& queries, const Value& keys, std::optional<float> scale);
Value weigh_values(Builder& b, const Value& weights, const Value& values);

/// The attribute "scale" of ONNX Runtime's operators, for which 0 is the same as none.
std::optional<float> nonzero_scale(const OnnxNode& node);

/// cap * tanh(scores / cap), if the node's "softcap" is positive. Masks come after this, or it would undo them.
Value soft_capped(Builder& b, const OnnxNode& node, const Value& scores);

/// [..., queries, keys]: whether a key is at most `left` positions before a query and `right` after it. `positions`
/// [..., queries, 1] are those of the queries among the keys. A negative bound is none; with neither, this is empty.
Value is_in_window(Builder& b, const Value& scores, const Value& positions, int64_t left, int64_t right);

/// [queries, 1]: the positions of the queries, from `first` on. That may be [batch, 1, 1, 1], and so add those axes.
Value query_positions(Builder& b, const Value& scores, const Value& first);

/// [batch, 1, 1, keys]: whether a key lies before its sequence's entry in `ends` [batch].
Value is_before(Builder& b, const Value& scores, const Value& ends);

/// 0 where `is_visible`, and `penalty` elsewhere, in the type of the scores.
Value mask_bias(Builder& b, const Value& scores, const Value& is_visible, double penalty);

/// Throws unless `bias` broadcasts to the shape of the scores.
Value add_to_scores(Builder& b, const Value& scores, const Value& bias);

}  // namespace tercel::onnx
