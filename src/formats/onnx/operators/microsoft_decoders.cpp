// The attention and the position embedding that ONNX Runtime's builders write for language models.

#include <algorithm>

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
    return table;
  };
  return b.apply(RotaryEmbeddingDescriptor{.interleaved = interleaved},
                 {heads, angles(tables), angles(tables + 1), b.cast(positions, DataType::Int64)});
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

/// The cache of input `index`, if there is one, with each sequence's new heads written from its entry in `starts` on.
/// A past that has room keeps its extent, so that the present may share its buffer.
Value present_cache(Builder& b, const OnnxNode& node, size_t index, const Value& heads, const Value& starts,
                    int64_t total) {
  if (!node.has_input(index)) {
    return b.apply(CacheUpdateDescriptor{.axis = 2, .extent = total}, {b.slice(heads, 2, 0, 0), heads, starts});
  }
  const Value& past = node.stored_input(index);
  const int64_t extent = std::max(total, past.extent(2));
  if (past.extent(2) == 0 && past.extent(-1) == 0) {  // Files leave the head size free, so an empty past may lack it.
    const Value fresh = b.cast(heads, past.type());
    return b.apply(
        CacheUpdateDescriptor{.axis = 2, .extent = extent, .allows_gap = false, .name = input_label(node, index)},
        {b.slice(fresh, 2, 0, 0), fresh, starts});
  }
  return update_cache(b, node, index, {.axis = 2, .extent = extent, .allows_gap = false}, heads, starts);
}

/// Empty if there is none. It is cut or padded to the keys.
Value group_query_bias(Builder& b, const OnnxNode& node, int64_t keys) {
  if (!node.has_input(10)) {
    return {};
  }
  const int64_t given = std::min(node.stored_input(10).extent(3), keys);
  return b.pad(b.slice(node.input(10), 3, 0, given), {.before = {0, 0, 0, 0}, .after = {0, 0, 0, keys - given}});
}

/// Empty if there are none. "smooth_softmax" is a sink of 0.
Value attention_sinks(Builder& b, const OnnxNode& node, const Value& queries) {
  if (node.has_input(11)) {
    return b.reshape(node.input(11), {queries.extent(1)});
  }
  return node.integer("smooth_softmax", 0) == 1 ? b.full(queries.type(), {queries.extent(1)}, 0) : Value();
}

KeyWindow group_query_window(const OnnxNode& node) {
  const int64_t window = node.integer("local_window_size", -1);  // It counts the query's own position.
  const bool is_causal = node.flag("causal", true);
  if (window == 0 || (window > 0 && !is_causal)) {
    invalid("local_window_size is {}, but must be -1, or positive where attention is causal", window);
  }
  return {.before = window > 0 ? std::min(window - 1, KeyWindow::kFarthest) : KeyWindow::kOpen,
          .after = is_causal ? 0 : KeyWindow::kOpen};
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
  // Each sequence's entry is the position of its last token. But a first prompt is padded at its end.
  const bool is_first_prompt = total == count;
  const Value lasts = b.reshape(b.cast(node.input(5), DataType::Int64), {batch});
  const Value ends = b.add(lasts, b.integers(Shape{1}));
  const Value starts = is_first_prompt ? b.integers(Shape{0})
                       : count == 1    ? lasts
                                       : b.sub(ends, b.integers(Shape{count}));
  if (node.flag("do_rotary")) {
    const Value column = b.unsqueeze(starts, Shape{1});
    const Value positions =
        rotary_positions(b, node, count == 1 ? column : b.add(column, b.iota(count)), is_first_prompt);
    for (Value& part : std::span(heads).first(2)) {
      part =
          rotated_heads(b, node, part, positions, 7, node.stored_input(7).extent(1), node.flag("rotary_interleaved"));
    }
  }
  const Value keys = present_cache(b, node, 3, heads[1], starts, total);
  const Value values = present_cache(b, node, 4, heads[2], starts, total);
  KeyWindow window = group_query_window(node);
  if (is_first_prompt && !window.is_open()) {
    window.first_position = 0;
  }
  const AttentionOperands operands{.queries = heads[0],
                                   .keys = widen(b, keys),
                                   .values = widen(b, values),
                                   .mask = group_query_bias(b, node, keys.extent(2)),
                                   .scale = nonzero_scale(node),
                                   .lengths = ends,
                                   .lengths_name = input_label(node, 5),
                                   .window = window,
                                   .soft_cap = node.real("softcap", 0.0F),
                                   .sinks = attention_sinks(b, node, heads[0])};
  if (!node.wants_output(3)) {
    return {merge_heads(b, attend(b, operands)), keys, values};
  }
  const int64_t stage = node.integer("qk_output", 0);
  if (stage == 0) {
    invalid("it has an output for the scores, so 'qk_output' must be 1 (before the softmax) or 2 (after it)");
  }
  const AttentionStages stages = attend_in_stages(b, operands, 0);
  return {merge_heads(b, stages.result), keys, values,
          b.slice(stage == 1 ? stages.masked : stages.weights, 3, 0, total)};
}

constexpr Operator kMicrosoftDecoderOperators[] = {
    {"GroupQueryAttention",
     import_group_query_attention,
     {.inputs = 12,
      .outputs = 4,
      .attributes = "causal:flag do_rotary:flag k_quant_type:string=NONE kv_num_heads:int local_window_size:int "
                    "num_heads:int qk_output:int=0|1|2 rotary_interleaved:flag scale:float sliding_window_cache:int=0 "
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
