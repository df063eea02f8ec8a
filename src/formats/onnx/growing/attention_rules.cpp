// How the attention operators treat a cache that grows (growth.h). Attention takes its length as data, so the padding
// is never read.

#include <limits>

#include "formats/onnx/declared_types.h"
#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/operators/attention_heads.h"

namespace tercel::onnx {
namespace {

constexpr size_t kPositionsAxis = 2;

/// How many positions a pair of inputs [batch, heads, positions, size] has.
Linear positions_of(const GrowingNode& node, size_t keys) {
  for (const size_t index : {keys, keys + 1}) {
    const std::optional<GrowingAxis> own = node.growing_axis(index);
    node.require(node.stored_input(index).rank() == 4 && (!own || own->axis == kPositionsAxis),
                 "has keys or values that grow along another axis than their positions");
  }
  const Linear positions = node.extent(keys, kPositionsAxis);
  node.require(positions == node.extent(keys + 1, kPositionsAxis), "has keys and values of unequal lengths");
  return positions;
}

/// Its importer takes the true positions from data. The total length only sizes the present, and marks a first prompt.
Operands grow_group_query_attention(Builder& b, GrowingNode& node) {
  constexpr size_t kPast = 3;
  constexpr size_t kTotal = 6;
  node.require_growing_only({kPast, kPast + 1});
  const Length& length = node.length();
  const Linear past = positions_of(node, kPast);
  Linear total;
  if (node.is_known(kTotal)) {
    node.require(node.stored_input(kTotal).elements() == 1, "has several total lengths");
    total = node.sizes(kTotal).front();
  } else {
    // A graph break, but its value is the same on every step.
    const Value added = b.sub(b.cast(node.padded(kTotal), DataType::Int64), length.now(b, past));
    const int64_t count = b.resolve_integer(added);
    node.require(past.slope != 0 && count > 0, "has a cache of a fixed size");
    total = past + Linear::fixed(count);
  }
  // One query is never padded, so it is all one whether that is a first prompt.
  const int64_t queries = node.stored_input(0).extent(1);
  node.require(length.is_at_most(Linear::fixed(queries == 1 ? 1 : queries + 1), total), "may have a first prompt");
  node.require(!node.has_input(10) && !node.wants_output(3), "has a bias, or gives its scores");
  const std::vector<Linear> shape{{}, {}, length.is_at_most(total, past) ? past : total};
  const std::optional<GrowingAxis> along = node.axis_of(shape);
  const Value longest = length.now(b, Linear::fixed(length.at_capacity(total)));
  node.replace_input(kTotal, b.cast(longest, node.stored_input(kTotal).type()));
  Operands results = node.import_plainly();
  for (const size_t present : {1, 2}) {
    results.at(present) = node.growing(std::move(results.at(present)), along);
  }
  return results;
}

/// The past and the new positions become one padded cache, with its length, which is the standard's other form.
Operands grow_attention(Builder& b, GrowingNode& node) {
  constexpr size_t kMask = 3;
  constexpr size_t kPast = 4;
  constexpr int64_t kOpsetWithLengths = 24;
  node.require(!node.has_input(6) && !node.wants_output(3), "has lengths of its own, or gives its scores");
  const bool is_merged = node.stored_input(0).rank() == 3;
  const auto heads_of = [&](size_t index, std::string_view count) {
    const Value x = widen(b, node.padded(index));
    return is_merged ? split_heads(b, x, node.integer(count)) : x;
  };
  const Value queries = heads_of(0, "q_num_heads");

  // With lengths, the last query stands at the last key.
  const bool uses_positions = node.flag("is_causal") || node.integer("left_window_size", -1) != -1 ||
                              node.integer("right_window_size", -1) != -1;
  Operands results(3);
  Linear total;
  if (node.has_input(kPast)) {
    node.require_growing_only({kMask, kPast, kPast + 1});
    const Linear past = positions_of(node, kPast);
    node.require(past.slope != 0, "has a past that does not grow with its mask");
    const Value keys = heads_of(1, "kv_num_heads");
    node.require(!uses_positions || keys.extent(2) == queries.extent(2), "has other counts of queries and new keys");
    results[1] = node.appended(kPast, keys);
    results[2] = node.appended(kPast + 1, heads_of(2, "kv_num_heads"));
    node.require(results[1].growth->axis == results[2].growth->axis, "has keys and values of unequal lengths");
    total = past + Linear::fixed(keys.extent(2));
  } else {
    node.require_growing_only({1, 2, kMask});
    node.require(!uses_positions, "counts positions from the first key");
    total = positions_of(node, 1);
    for (const size_t index : {1, 2}) {
      results[index] = node.growing(node.padded(index), node.growing_axis(index));
    }
  }

  Value mask;
  if (node.has_input(kMask)) {
    const size_t rank = node.stored_input(kMask).rank();
    node.require(rank != 0 && total.slope != 0 && node.extent(kMask, rank - 1) == total,
                 "has a mask that does not grow with its keys");
    const bool is_bool = node.stored_input(kMask).type() == DataType::Bool;
    node.fill_padding(kMask, is_bool ? 0 : -std::numeric_limits<double>::infinity());
    mask = node.stored_input(kMask);
  }
  const Value lengths = b.broadcast(node.length().now(b, total), {queries.extent(0)});
  const Value heads = node.import_as(
      "Attention", kOpsetWithLengths,
      {{0, queries}, {1, results[1].tensor}, {2, results[2].tensor}, {kMask, mask}, {4, {}}, {5, {}}, {6, lengths}});
  results[0] = is_merged ? merge_heads(b, heads) : heads;
  declare_type(results[0], node.operand(0).type());
  return results;
}

constexpr GrowthRule kAttentionGrowthRules[] = {
    {"Attention", grow_attention},
    {"GroupQueryAttention", grow_group_query_attention},
};

}  // namespace

std::span<const GrowthRule> attention_growth_rules() {
  return kAttentionGrowthRules;
}

}  // namespace tercel::onnx
