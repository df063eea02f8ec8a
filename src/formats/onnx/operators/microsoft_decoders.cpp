// The attention and the position embedding that ONNX Runtime's builders write for language models.

#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/attention_heads.h"
#include "graph/composites/attention.h"

namespace tercel::onnx {
namespace {

/// Rotates the first `2 * pairs` elements of each head. `tables` is the place of the cosines among the node's inputs,
/// and the sines follow.
Value rotated_heads(Builder& b, const OnnxNode& node, const Value& heads, const Value& positions, size_t tables,
                    int64_t pairs, bool interleaved) {
  const auto angles = [&](size_t index) {
    Value table = node.input(index);
    if (table.rank() != 2 || pairs < 1 || table.extent(1) < pairs) {
      invalid("{} must have a row for each position, with a column for each of the {} rotated pairs",
              node.describe_input(index), pairs);
    }
    if (const int64_t rows = table.extent(0); table.extent(1) != pairs) {
      // ONNX Runtime takes a wider table as packed rows of `pairs` values, and not as the first columns of its own
      // rows.
      table = b.reshape(b.slice(b.reshape(table, {table.elements()}), 0, 0, rows * pairs), {rows, pairs});
    }
    return b.gather(table, positions, 0);
  };
  return b.apply(RotaryEmbeddingDescriptor{.interleaved = interleaved}, {heads, angles(tables), angles(tables + 1)});
}

Value import_microsoft_rotary_embedding(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const int64_t table_width = 2 * node.stored_input(2).extent(1);
  const int64_t given = node.integer("num_heads", 0);
  const int64_t heads = given != 0 ? given : x.extent(-1) / std::max<int64_t>(table_width, 1);
  const Value split = x.rank() == 4 ? x : split_heads(b, x, heads);
  const int64_t asked = node.integer("rotary_embedding_dim", 0);
  const int64_t width = asked != 0 ? asked : table_width;
  if (width % 2 != 0 || (table_width != width && table_width != split.extent(3))) {
    invalid(
        "rotary_embedding_dim is {}, which must be even; and {} must have a column for each pair of those, or of a "
        "head's {} elements",
        asked, node.describe_input(2), split.extent(3));
  }
  Value positions = b.cast(node.input(1), DataType::Int64);
  if (positions.rank() < 2) {  // Only the first is given.
    positions = b.add(b.reshape(positions, {1, 1}), b.iota(split.extent(2)));
  }
  const Value y = rotated_heads(b, node, split, positions, 2, width / 2, node.flag("interleaved"));
  return x.rank() == 4 ? y : merge_heads(b, y);
}

/// The queries, keys and values, which may come side by side in one input.
std::vector<Value> grouped_heads(Builder& b, const OnnxNode& node) {
  const int64_t heads = node.integer("num_heads");
  const int64_t groups = node.integer("kv_num_heads");
  if (node.has_input(1)) {
    return {split_heads(b, node.input(0), heads), split_heads(b, node.input(1), groups),
            split_heads(b, node.input(2), groups)};
  }
  const int64_t width = node.stored_input(0).extent(-1);
  if (std::min(heads, groups) < 1 || std::max(heads, groups) > width) {
    invalid("{} does not divide into {} heads of queries and {} of keys and of values", node.describe_input(0), heads,
            groups);
  }
  return b.split(split_heads(b, node.input(0), heads + 2 * groups), 1, {heads, groups, groups});
}

/// A cache of `length` positions: the past, if any, with each sequence's new heads written at its `positions`.
Value updated_cache(Builder& b, const Value& past, const Value& heads, const Value& positions, int64_t length) {
  const Value old = past ? past : b.slice(heads, 2, 0, 0);
  const Value cache = b.pad(old, {.before = {0, 0, 0, 0}, .after = {0, 0, length - old.extent(2), 0}});
  const Shape places{heads.extent(0), heads.extent(1), heads.extent(2), 1};
  const auto coordinate = [&](const Value& x, const Shape& shape) { return b.broadcast(b.reshape(x, shape), places); };
  const Value indices =
      b.concat({coordinate(b.iota(places[0]), {places[0], 1, 1, 1}), coordinate(b.iota(places[1]), {places[1], 1, 1}),
                coordinate(positions, {places[0], 1, places[2], 1})},
               3);
  return b.apply(ScatterNdDescriptor{}, {cache, indices, heads});
}

/// What is added to the scores of the queries at `positions` [batch, queries].
Value group_query_bias(Builder& b, const OnnxNode& node, const TensorInfo& scores, const Value& positions) {
  const int64_t window = node.integer("local_window_size", -1);  // It counts the query's own position.
  const bool is_causal = node.flag("causal", true);
  if (window == 0 || (window > 0 && !is_causal)) {
    invalid("local_window_size is {}, but must be -1, or positive where attention is causal", window);
  }
  const Value is_visible =
      is_causal ? is_in_window(b, scores, b.unsqueeze(positions, Shape{1, 3}), window > 0 ? window - 1 : -1, 0)
                : is_before(b, scores, b.add(node.input(5), b.scalar_like(node.input(5), 1)));
  Value bias = b.scalar(scores.type, 0);
  if (node.has_input(10)) {
    const int64_t given = std::min(node.stored_input(10).extent(3), scores.shape[3]);
    bias = b.pad(b.slice(node.input(10), 3, 0, given),
                 {.before = {0, 0, 0, 0}, .after = {0, 0, 0, scores.shape[3] - given}});
  }
  return b.select(is_visible, bias, b.scalar(scores.type, -std::numeric_limits<double>::infinity()));
}

/// Empty if there are none. "smooth_softmax" is a sink of 0.
Value attention_sinks(Builder& b, const OnnxNode& node, const TensorInfo& scores) {
  if (node.has_input(11)) {
    return b.reshape(node.input(11), {scores.shape[1], 1, 1});
  }
  return node.integer("smooth_softmax", 0) == 1 ? b.scalar(scores.type, 0) : Value();
}

/// The positions by which queries and keys are rotated. Of those given for a first prompt, only the first counts.
Value rotary_positions(Builder& b, const OnnxNode& node, const Value& positions, bool is_first_prompt) {
  if (!node.has_input(9)) {
    return positions;
  }
  return is_first_prompt ? b.add(positions, b.slice(b.reshape(node.input(9), {-1}), 0, 0, 1)) : node.input(9);
}

Operands import_group_query_attention(Builder& b, const OnnxNode& node) {
  const int64_t total = b.resolve_integer(node.input(6));
  std::vector<Value> heads = grouped_heads(b, node);
  const int64_t batch = heads[0].extent(0);
  const int64_t count = heads[0].extent(2);
  if (total < count) {
    invalid("the total length is {}, but {} alone has {} positions", total, node.describe_input(0), count);
  }
  // A first prompt is padded at its end. After it, each sequence's entry is the position of its last token.
  const Value lasts = total == count ? b.broadcast(b.integers(Shape{count - 1}), {batch, 1})
                                     : b.reshape(b.cast(node.input(5), DataType::Int64), {batch, 1});
  const Value positions = b.add(lasts, b.sub(b.iota(count), b.integers(Shape{count - 1})));
  for (size_t index = 0; index < 2 && node.flag("do_rotary"); ++index) {
    heads[index] = rotated_heads(b, node, heads[index], rotary_positions(b, node, positions, total == count), 7,
                                 node.stored_input(7).extent(1), node.flag("rotary_interleaved"));
  }
  const int64_t length = std::max(total, node.has_input(3) ? node.stored_input(3).extent(2) : 0);
  const Value keys = updated_cache(b, node.optional_input(3), heads[1], positions, length);
  const Value values = updated_cache(b, node.optional_input(4), heads[2], positions, length);
  // Past a sequence's end the cache may hold anything, and a weight of 0 would not hide a NaN there.
  const auto filled = [&](const Value& cache) {
    Value longest = b.slice(cache, 2, 0, total);
    if (batch == 1 || total == count) {
      return longest;
    }
    const Value is_filled = b.compare(ComparisonOperation::LessOrEqual, b.reshape(b.iota(total), {total, 1}),
                                      b.reshape(lasts, {batch, 1, 1, 1}));
    return b.select(is_filled, longest, b.scalar_like(longest, 0));
  };
  const Value filled_keys = filled(keys);
  const TensorInfo scores = attention_scores_info(heads[0], filled_keys);
  const Value y = attend(b, {.queries = heads[0],
                             .keys = filled_keys,
                             .values = filled(values),
                             .mask = group_query_bias(b, node, scores, positions),
                             .scale = nonzero_scale(node),
                             .soft_cap = node.real("softcap", 0.0F),
                             .sinks = attention_sinks(b, node, scores)});
  return {merge_heads(b, y), keys, values};
}

constexpr Operator kMicrosoftDecoderOperators[] = {
    {"GroupQueryAttention",
     import_group_query_attention,
     {.inputs = 12,
      .outputs = 3,
      .attributes = "causal:flag do_rotary:flag k_quant_type:string=NONE kv_num_heads:int local_window_size:int "
                    "num_heads:int rotary_interleaved:flag scale:float sliding_window_cache:int=0 "
                    "smooth_softmax:int=-1|0|1 softcap:float v_quant_type:string=NONE"}},
    {"RotaryEmbedding",
     import_microsoft_rotary_embedding,
     {.inputs = 4, .attributes = "interleaved:flag is_packed_batching:int=0 num_heads:int rotary_embedding_dim:int"}},
};

}  // namespace

std::span<const Operator> microsoft_decoder_operators() {
  return kMicrosoftDecoderOperators;
}

}  // namespace tercel::onnx
