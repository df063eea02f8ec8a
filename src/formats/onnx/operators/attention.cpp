// The standard's attention, with its position embedding and its cache.

#include "graph/composites/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/attention_heads.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// -1 if that side of the window is open.
int64_t window_size(const OnnxNode& node, std::string_view name) {
  const int64_t size = node.integer(name, -1);
  if (size < -1) {
    invalid("attribute '{}' is {}, but must be a count of positions, or -1 for no bound", name, size);
  }
  return size;
}

/// The node's mask, as what is added to the scores.
Value attention_bias(Builder& b, const OnnxNode& node, const TensorInfo& scores) {
  const Value given = node.input_of_rank_at_least(3, 1);
  const Value mask = given.type() == DataType::Bool ? mask_bias(b, scores, given, kHidden) : b.cast(given, scores.type);
  // From opset 24, the keys past the end of a mask are hidden.
  PadDescriptor pad{.before = Shape(mask.rank(), 0), .after = Shape(mask.rank(), 0)};
  pad.after.back() = node.opset() < 24 ? 0 : std::max<int64_t>(scores.shape[3] - mask.extent(-1), 0);
  return b.pad(mask, pad, b.scalar(scores.type, kHidden));
}

/// The queries follow the past. In a static cache they are the last that each sequence has, which is the default.
std::optional<int64_t> first_query_position(const OnnxNode& node) {
  if (node.has_input(4)) {
    return node.stored_input(4).extent(2);
  }
  return node.has_input(6) ? std::nullopt : std::optional<int64_t>(0);
}

Operands import_attention(Builder& b, const OnnxNode& node) {
  const bool is_merged = node.stored_input(0).rank() == 3;
  const auto heads_of = [&](size_t index, std::string_view count) {
    return is_merged ? split_heads(b, node.input(index), node.integer(count)) : node.input(index);
  };
  const Value keys = after_past(b, node.optional_input(4), heads_of(1, "kv_num_heads"));
  const Value values = after_past(b, node.optional_input(5), heads_of(2, "kv_num_heads"));

  const Value queries = heads_of(0, "q_num_heads");
  const TensorInfo scores = attention_scores_info(queries, keys);
  AttentionOperands operands{.queries = queries,
                             .keys = keys,
                             .values = values,
                             .scale = node.has("scale") ? std::optional<double>(node.real("scale")) : std::nullopt,
                             .soft_cap = node.real("softcap", 0.0F)};
  if (node.has_input(3)) {
    operands.mask = attention_bias(b, node, scores);
    operands.greatest_fill =
        static_cast<float>(kHidden);  // A query whose keys are all hidden gives zeros, even if NaN.
    operands.zeroes_hidden_queries = true;
  }
  if (node.has_input(6)) {
    operands.lengths = b.reshape(b.cast(node.input(6), DataType::Int64), {scores.shape[0]});
    operands.lengths_name = input_label(node, 6);
  }
  const int64_t right = window_size(node, "right_window_size");
  set_window(operands, window_size(node, "left_window_size"), node.flag("is_causal") ? 0 : right,
             first_query_position(node));

  const auto merged = [&](const Value& heads) { return is_merged ? merge_heads(b, heads) : heads; };
  if (!node.wants_output(3)) {
    return {merged(attend(b, operands)), keys, values};
  }
  const AttentionStages stages = attend_in_stages(b, operands);
  const std::vector<Value> by_mode{stages.scores, stages.capped, stages.masked, stages.weights};
  return {merged(stages.result), keys, values, by_mode.at(node.integer("qk_matmul_output_mode", 0))};
}

Value import_rotary_embedding(Builder& b, const OnnxNode& node) {
  const Value given = node.input(0);
  const bool is_merged = given.rank() != 4;
  const Value x = is_merged ? split_heads(b, given, node.integer("num_heads")) : given;
  const int64_t asked = node.integer("rotary_embedding_dim", 0);
  const int64_t width = asked != 0 ? asked : x.extent(3);
  if (width < 0 || width % 2 != 0 || width > x.extent(3)) {
    invalid("{} of each head's {} elements cannot be rotated in pairs", width, x.extent(3));
  }
  const auto table = [&](size_t index) {
    Value rows = node.input(index);
    if (rows.rank() != (node.has_input(3) ? 2 : 3) || rows.extent(-1) != width / 2) {
      invalid("{} must give {} values for each position of each sequence", node.describe_input(index), width / 2);
    }
    return rows;
  };
  const Value positions = node.has_input(3) ? b.cast(node.input(3), DataType::Int64) : Value();
  const Value y =
      b.apply(RotaryEmbeddingDescriptor{.interleaved = node.flag("interleaved")}, {x, table(1), table(2), positions});
  return is_merged ? merge_heads(b, y) : y;
}

Value import_tensor_scatter(Builder& b, const OnnxNode& node) {
  const Value& cache = node.stored_input(0);
  const Value update = node.stored_input(1).type() == cache.type() ? node.stored_input(1) : node.input(1);
  const size_t axis = normalize_axis(node.integer("axis", -2), cache.rank());
  Shape expected = cache.shape();
  expected[axis] = std::min(expected[axis], update.extent(static_cast<int64_t>(axis)));
  if (axis == 0 || update.shape() != expected) {
    invalid("{} must be a slice of {} along axis {}, which cannot be the batch", node.describe_input(1),
            node.describe_input(0), axis);
  }
  const auto overflow =
      node.choice<CacheOverflow>("mode", {{"linear", CacheOverflow::Refuse}, {"circular", CacheOverflow::Wrap}});
  const Value starts = node.has_input(2) ? b.reshape(node.input(2), {cache.extent(0)}) : b.integers(Shape{0});
  return update_cache(b, node, 0, {.axis = axis, .extent = cache.shape()[axis], .overflow = overflow}, update, starts);
}

/// Attention whose scores and weights may each pass through a graph. Without those, the pattern matcher fuses it.
Value import_flex_attention(Builder& b, const OnnxNode& node) {
  const Value query = node.input(0);
  const auto for_each_query_head = [&](size_t index) {
    const Value x = node.input(index);
    if (query.rank() != 4 || x.rank() != 4 || x.extent(1) == 0 || query.extent(1) % x.extent(1) != 0) {
      invalid("{} and {} must have 4 axes, and heads that share evenly", node.describe_input(0),
              node.describe_input(index));
    }
    const Shape repeated{x.extent(0), x.extent(1), query.extent(1) / x.extent(1), x.extent(2), x.extent(3)};
    return b.reshape(b.broadcast(b.unsqueeze(x, Shape{2}), repeated),
                     {x.extent(0), query.extent(1), x.extent(2), x.extent(3)});
  };
  const auto modified = [&](std::string_view name, const Value& x) {
    if (!node.has(name)) {
      return x;
    }
    const Operands results = node.import_body(name, {x});
    if (results.size() != 1 || !results[0].tensor || results[0].tensor.shape() != x.shape()) {
      invalid("attribute '{}' must give one tensor, of its input's shape {}", name, to_string(x.shape()));
    }
    return b.cast(results[0].tensor, x.type());
  };
  const Value products = b.matmul(query, b.move_axis(for_each_query_head(1), 2, 3));
  const double scale = node.has("scale") ? node.real("scale") : 1 / std::sqrt(static_cast<double>(query.extent(3)));
  const Value scores = modified("score_mod", b.mul(products, b.scalar_like(products, scale)));
  return b.matmul(modified("prob_mod", b.softmax(scores, -1)), for_each_query_head(2));
}

constexpr Operator kPreviewAttentionOperators[] = {
    {"FlexAttention", import_flex_attention, {.inputs = 3, .attributes = "prob_mod:graph scale:float score_mod:graph"}},
};

constexpr Operator kAttentionOperators[] = {
    {"Attention",
     import_attention,
     {.inputs = 7,
      .outputs = 4,
      .attributes = "is_causal:flag kv_num_heads:int left_window_size:int q_num_heads:int "
                    "qk_matmul_output_mode:int=0|1|2|3 right_window_size:int scale:float softcap:float"}},
    {"RotaryEmbedding",
     import_rotary_embedding,
     {.inputs = 4, .attributes = "interleaved:flag num_heads:int rotary_embedding_dim:int"}},
    {"TensorScatter",
     import_tensor_scatter,
     {.inputs = 3, .attributes = "axis:int mode:string=linear|circular", .elements = Elements::Moved}},
};

}  // namespace

std::span<const Operator> preview_attention_operators() {
  return kPreviewAttentionOperators;
}

std::span<const Operator> attention_operators() {
  return kAttentionOperators;
}

}  // namespace tercel::onnx
