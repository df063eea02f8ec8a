// The standard's attention, with its position embedding and its cache.

#include "graph/composites/attention.h"

#include <algorithm>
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

/// How many keys come before the first query: those of the past, or those that a static cache held before this step.
Value keys_before_queries(Builder& b, const OnnxNode& node, const TensorInfo& scores) {
  if (node.has_input(4) || !node.has_input(6)) {
    return b.integers(Shape{node.has_input(4) ? node.stored_input(4).extent(2) : 0});
  }
  const Value lengths = b.reshape(b.cast(node.input(6), DataType::Int64), {scores.shape[0], 1, 1, 1});
  return b.sub(lengths, b.integers(Shape{scores.shape[2]}));
}

/// The sum of the node's masks, if it has any.
Value attention_bias(Builder& b, const OnnxNode& node, const TensorInfo& scores) {
  Value bias;
  const auto add = [&](const Value& term) { bias = add_masks(b, bias, term); };
  if (node.has_input(3)) {
    const Value given = node.input_of_rank_at_least(3, 1);
    const Value mask =
        given.type() == DataType::Bool ? mask_bias(b, scores, given, kHidden) : b.cast(given, scores.type);
    // From opset 24, the keys past the end of a mask are hidden.
    PadDescriptor pad{.before = Shape(mask.rank(), 0), .after = Shape(mask.rank(), 0)};
    pad.after.back() = node.opset() < 24 ? 0 : std::max<int64_t>(scores.shape[3] - mask.extent(-1), 0);
    add(b.pad(mask, pad, b.scalar(scores.type, kHidden)));
  }
  const int64_t left = window_size(node, "left_window_size");
  const int64_t asked_right = window_size(node, "right_window_size");
  if (const int64_t right = node.flag("is_causal") ? 0 : asked_right; left >= 0 || right >= 0) {
    const Value positions = query_positions(b, scores, keys_before_queries(b, node, scores));
    add(mask_bias(b, scores, is_in_window(b, scores, positions, left, right), kHidden));
  }
  if (node.has_input(6)) {
    add(mask_bias(b, scores, is_before(b, scores, node.input(6)), kHidden));
  }
  return bias;
}

/// [batch, heads, queries, 1], or 1 in place of any: whether the bias hides every key from a query. Empty where that is
/// known not to happen.
Value fully_masked_rows(Builder& b, const OnnxNode& node, const Value& bias) {
  const bool sees_first_key = !node.has_input(3) && !node.has_input(6) && window_size(node, "left_window_size") < 0;
  if (sees_first_key || bias.elements() == 0) {
    return {};
  }
  const Value largest = b.reduce(ReduceOperation::Max, b.with_rank(bias, 4), axis_range(3, 4), true);
  Value is_masked = b.compare(ComparisonOperation::Equal, largest, b.scalar_like(largest, kHidden));
  if (is_masked.is_constant() && std::ranges::count(b.resolve_integers(b.cast(is_masked, DataType::Int64)), 1) == 0) {
    return {};
  }
  return is_masked;
}

Operands import_attention(Builder& b, const OnnxNode& node) {
  const bool is_merged = node.stored_input(0).rank() == 3;
  const auto heads_of = [&](size_t index, std::string_view count) {
    return is_merged ? split_heads(b, node.input(index), node.integer(count)) : node.input(index);
  };
  const Value keys = after_past(b, node.optional_input(4), heads_of(1, "kv_num_heads"));
  const Value values = after_past(b, node.optional_input(5), heads_of(2, "kv_num_heads"));

  const Value queries = heads_of(0, "q_num_heads");
  const Value bias = attention_bias(b, node, attention_scores_info(queries, keys));
  const AttentionOperands operands{
      .queries = queries,
      .keys = keys,
      .values = values,
      .mask = bias,
      .scale = node.has("scale") ? std::optional<double>(node.real("scale")) : std::nullopt,
      .soft_cap = node.real("softcap", 0.0F)};
  const std::optional<AttentionStages> stages =
      node.wants_output(3) ? std::optional(attend_in_stages(b, operands)) : std::nullopt;
  const Value heads = stages ? stages->result : attend(b, operands);

  // A query that sees no key has NaN for weights, and must give zeros. Those are put in after the heads are merged, if
  // the heads share their mask, so that the merging transpose can still become the strides of Attention's output.
  const Value is_masked = fully_masked_rows(b, node, bias);
  const auto zeroed = [&](const Value& x) {
    if (!is_masked) {
      return x;
    }
    return b.select(x.rank() == 3 ? b.squeeze(is_masked, Shape{1}) : is_masked, b.scalar_like(x, 0), x);
  };
  const bool masks_heads_alike = !is_masked || is_masked.extent(1) == 1;
  const Value y = !is_merged          ? zeroed(heads)
                  : masks_heads_alike ? zeroed(merge_heads(b, heads))
                                      : merge_heads(b, zeroed(heads));
  if (!stages) {
    return {y, keys, values};
  }
  const std::vector<Value> by_mode{stages->scores, stages->capped, stages->masked, zeroed(stages->weights)};
  return {y, keys, values, by_mode.at(node.integer("qk_matmul_output_mode", 0))};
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
    Value rows = node.has_input(3) ? b.gather(node.input(index), node.input(3), 0) : node.input(index);
    if (rows.rank() != 3 || rows.extent(2) != width / 2) {
      invalid("{} must give {} values for each position of each sequence", node.describe_input(index), width / 2);
    }
    return rows;
  };
  const Value y = b.apply(RotaryEmbeddingDescriptor{.interleaved = node.flag("interleaved")}, {x, table(1), table(2)});
  return is_merged ? merge_heads(b, y) : y;
}

Value import_tensor_scatter(Builder& b, const OnnxNode& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const size_t axis = normalize_axis(node.integer("axis", -2), cache.rank());
  Shape expected = cache.shape();
  expected[axis] = std::min(expected[axis], update.extent(static_cast<int64_t>(axis)));
  if (axis == 0 || update.shape() != expected) {
    invalid("{} must be a slice of {} along axis {}, which cannot be the batch", node.describe_input(1),
            node.describe_input(0), axis);
  }
  const auto along = [&](size_t position, const Value& vector) {
    Shape shape(cache.rank(), 1);
    shape[position] = expected[position];
    return b.reshape(vector, shape);
  };
  Value positions = along(axis, b.iota(expected[axis]));
  if (node.has_input(2)) {
    positions = b.add(positions, along(0, node.input(2)));
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = b.binary(BinaryOperation::FloorMod, positions, b.integers(Shape{cache.shape()[axis]}));
  }
  return b.apply(ScatterElementsDescriptor{.axis = axis}, {cache, b.broadcast(positions, expected), update});
}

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
    {"TensorScatter", import_tensor_scatter, {.inputs = 3, .attributes = "axis:int mode:string=linear|circular"}},
};

}  // namespace

std::span<const Operator> attention_operators() {
  return kAttentionOperators;
}

}  // namespace tercel::onnx
