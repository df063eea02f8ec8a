#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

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
  Value lengths = {};
  std::string lengths_name = {};
  KeyWindow window = {};
  std::optional<float> greatest_fill = {};
  bool zeroes_nan_weights = false;
  bool zeroes_hidden_queries = false;
  float soft_cap = 0;
  Value sinks = {};
};

/// The type and shape of the scores: [batch, heads, queries, keys]. Throws unless the heads fit together.
TensorInfo attention_scores_info(const Value& queries, const Value& keys);

/// [batch, heads, queries, value size], from one Attention operation if that can express it.
Value attend(Builder& b, const AttentionOperands& in);

/// Of a dense [batch, groups, rows, columns] that serves `heads` heads. An axis of extent 1 broadcasts.
HeadLayout dense_layout(const Shape& shape, int64_t heads);

/// The tensors on the way from the queries to the result, for an operator that gives one of them as an output.
struct AttentionStages {
  Value scores;
  Value capped;
  Value masked;
  Value weights;
  Value result;
};

/// The definition of attention: two matrix products around a softmax. `unseen_score` is what `masked` shows for a key
/// beyond the length or the window, which has no weight in any case.
AttentionStages attend_in_stages(Builder& b, const AttentionOperands& in,
                                 double unseen_score = -std::numeric_limits<double>::infinity());

}  // namespace tercel
