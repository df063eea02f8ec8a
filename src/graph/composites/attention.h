#pragma once

#include <cstdint>
#include <optional>

#include "graph/builder.h"

namespace tercel {

/// Scaled dot-product attention as importers meet it, on dense [batch, heads, positions, size] tensors.
struct AttentionOperands {
  Value queries;
  Value keys;  ///< With fewer heads than the queries, neighbouring query heads share one (grouped-query attention).
  Value values;
  Value mask = {};                   ///< Added to the scores, to whose shape it must broadcast. May be absent.
  std::optional<double> scale = {};  ///< By default 1 / sqrt(size).

  // As in AttentionDescriptor.
  std::optional<float> greatest_fill = {};
  bool zeroes_nan_weights = false;

  // What the Attention operation cannot express.
  float soft_cap = 0;  ///< If positive, the scores become cap * tanh(scores / cap), before the mask.
  Value sinks = {};    ///< One more score for each head, [heads, 1, 1] or a scalar: it takes weight, but has no value.
};

/// The type and shape of the scores: [batch, heads, queries, keys]. Throws unless the heads fit together.
TensorInfo attention_scores_info(const Value& queries, const Value& keys);

/// [batch, heads, queries, value size], from one Attention operation if that can express it.
Value attend(Builder& b, const AttentionOperands& in);

/// The tensors on the way from the queries to the result, for an operator that gives one of them as an output.
struct AttentionStages {
  Value scores;
  Value capped;
  Value masked;
  Value weights;
  Value result;
};

/// The definition of attention: two matrix products around a softmax.
AttentionStages attend_in_stages(Builder& b, const AttentionOperands& in);

}  // namespace tercel
