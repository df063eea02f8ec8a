// The forms of attention that ONNX Runtime's optimiser and quantizer write.

#include <limits>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/attention_heads.h"
#include "graph/composites/attention.h"

namespace tercel::onnx {
namespace {

/// A mask holds each sequence's end, its end and then its start, or a flag for each key or each query and key.
Value visible_keys(Builder& b, const TensorInfo& scores, const Value& mask) {
  const int64_t batch = scores.shape[0];
  if (mask.shape() == Shape{batch}) {
    return is_before(b, scores, mask);
  }
  if (mask.shape() == Shape{2 * batch}) {
    const std::vector<Value> bounds = b.split(mask, 0, {batch, batch});
    return b.binary(BinaryOperation::And, is_before(b, scores, bounds[0]),
                    b.unary(UnaryOperation::LogicalNot, is_before(b, scores, bounds[1])));
  }
  if (mask.rank() != 2 && mask.rank() != 3) {
    unsupported("the mask is {}, but must be [batch], [2 * batch], [batch, keys] or [batch, queries, keys]",
                to_string(mask.shape()));
  }
  const Value flags = b.unsqueeze(mask, mask.rank() == 2 ? Shape{1, 2} : Shape{1});
  return b.compare(ComparisonOperation::Greater, flags, b.scalar_like(flags, 0));
}

struct MicrosoftAttentionInputs {
  Value queries;
  Value keys;  ///< With the past, as are the values.
  Value values;
  int64_t past_length;
  Value mask;
  Value bias;
};

/// The filter's default, from which down a hidden key has no weight.
constexpr float kHidingFilter = -10000;

/// A sequence whose keys are all filtered attends to them all, since the filter is only added to their scores.
Value key_lengths(Builder& b, const Value& ends, int64_t keys) {
  const Value given = b.cast(ends, DataType::Int64);
  const Value all = b.integers(Shape{keys});
  return b.select(b.compare(ComparisonOperation::Greater, given, b.scalar_like(given, 0)), b.min(given, all), all);
}

/// A filtered key may be skipped, unless its score is an output.
AttentionOperands operands_of(Builder& b, const OnnxNode& node, const MicrosoftAttentionInputs& in, bool gives_scores) {
  const TensorInfo scores = attention_scores_info(in.queries, in.keys);
  const float filter = node.real("mask_filter_value", kHidingFilter);
  AttentionOperands operands{.queries = in.queries, .keys = in.keys, .values = in.values, .scale = nonzero_scale(node)};
  if (in.mask && in.mask.shape() == Shape{scores.shape[0]} && filter <= kHidingFilter && !in.bias && !gives_scores) {
    operands.lengths = key_lengths(b, in.mask, scores.shape[3]);
  } else if (in.mask) {
    operands.mask = mask_bias(b, scores, visible_keys(b, scores, in.mask), filter);
  }
  if (in.bias) {
    operands.mask = add_masks(b, operands.mask, in.bias);
  }
  if (node.flag("unidirectional") && scores.shape[2] > 1) {
    set_window(operands, KeyWindow::kOpen, 0, in.past_length);
  }
  return operands;
}

/// `projected` holds the queries, keys and values side by side, and `past` stacks the keys on the values.
Operands attend_to_self(Builder& b, const OnnxNode& node, const Value& projected, const Value& mask, const Value& past,
                        const Value& bias) {
  const std::span<const int64_t> given = node.integers("qkv_hidden_sizes");
  if (!given.empty() && given.size() != 3) {
    invalid("attribute 'qkv_hidden_sizes' has {} entries, but needs 3", given.size());
  }
  std::vector<Value> parts =
      b.split(projected, -1,
              given.empty() ? std::vector(3, projected.extent(-1) / 3) : std::vector(given.begin(), given.end()));
  for (Value& part : parts) {
    part = split_heads(b, part, node.integer("num_heads"));
  }
  if (past) {
    const std::vector<Value> halves = b.split(past, 0, {1, 1});
    parts[1] = after_past(b, b.squeeze(halves[0], Shape{0}), parts[1]);
    parts[2] = after_past(b, b.squeeze(halves[1], Shape{0}), parts[2]);
  }
  const MicrosoftAttentionInputs in{parts[0], parts[1], parts[2], past ? past.extent(3) : 0, mask, bias};
  const Value y = merge_heads(b, attend(b, operands_of(b, node, in, false)));
  return {y, node.wants_output(1) ? b.concat({b.with_rank(parts[1], 5), b.with_rank(parts[2], 5)}, 0) : Value()};
}

Operands import_microsoft_attention(Builder& b, const OnnxNode& node) {
  const Value product = b.matmul(node.input(0), node.input(1));
  return attend_to_self(b, node, node.has_input(2) ? b.add(product, node.input(2)) : product, node.optional_input(3),
                        node.optional_input(4), node.optional_input(5));
}

Operands import_quantized_attention(Builder& b, const OnnxNode& node) {
  const Value sums = node.import_as(
      "MatMulInteger", 10,
      {{0, node.input(0)}, {1, node.input(1)}, {6, node.optional_input(6)}, {7, node.optional_input(7)}});
  const Value product = b.mul(b.cast(sums, DataType::Float32), b.mul(node.scalar_input(3), node.input(4)));
  return attend_to_self(b, node, b.add(product, node.input(2)), node.optional_input(5), node.optional_input(8), {});
}

Operands import_multi_head_attention(Builder& b, const OnnxNode& node) {
  if (!node.has_input(1) || !node.has_input(2)) {
    unsupported("packed queries, keys and values are not supported; optimise the model for the CPU");
  }
  const int64_t heads = node.integer("num_heads");
  const int64_t width = node.stored_input(0).extent(-1);
  // Keys and values of four axes are heads already, from an earlier run, and have had their bias.
  const auto heads_of = [&](size_t index) {
    Value x = node.input(index);
    if (index != 0 && x.rank() == 4) {
      return x;
    }
    const int64_t start = static_cast<int64_t>(index) * width;
    return split_heads(b, node.has_input(3) ? b.add(x, b.slice(node.input(3), 0, start, x.extent(-1))) : x, heads);
  };
  const Value keys = after_past(b, node.optional_input(6), heads_of(1));
  const Value values = after_past(b, node.optional_input(7), heads_of(2));
  const int64_t past_length = node.has_input(6) ? node.stored_input(6).extent(2) : 0;
  const bool gives_scores = node.wants_output(3);
  const AttentionOperands operands = operands_of(
      b, node, {heads_of(0), keys, values, past_length, node.optional_input(4), node.optional_input(5)}, gives_scores);
  if (!gives_scores) {
    return {merge_heads(b, attend(b, operands)), keys, values};
  }
  const AttentionStages stages = attend_in_stages(b, operands, std::numeric_limits<float>::lowest());
  return {merge_heads(b, stages.result), keys, values, stages.masked};
}

constexpr std::string_view kMicrosoftAttentionAttributes =
    "mask_filter_value:float num_heads:int past_present_share_buffer:int=0 scale:float unidirectional:flag";

constexpr Operator kMicrosoftAttentionOperators[] = {
    {"Attention",
     import_microsoft_attention,
     {.inputs = 6,
      .outputs = 2,
      .attributes = "do_rotary:int=0 qkv_hidden_sizes:ints",
      .shared_attributes = kMicrosoftAttentionAttributes}},
    {"MultiHeadAttention",
     import_multi_head_attention,
     {.inputs = 8, .outputs = 4, .shared_attributes = kMicrosoftAttentionAttributes}},
    {"QAttention",
     import_quantized_attention,
     {.inputs = 9, .outputs = 2, .attributes = "do_rotary:int=0", .shared_attributes = kMicrosoftAttentionAttributes}},
};

}  // namespace

std::span<const Operator> microsoft_attention_operators() {
  return kMicrosoftAttentionOperators;
}

}  // namespace tercel::onnx
