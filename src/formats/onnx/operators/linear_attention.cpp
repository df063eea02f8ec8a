// LinearAttention: each head's state is a matrix, which each token decays and then adds an outer product to. The tokens
// are the steps of a loop.

#include <cmath>

#include "core/errors.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

/// The operands, with the tokens first and then [batch, state heads, rows, columns], shaped to meet the state.
struct LinearTokens {
  Value query;  // Its rows are the query heads that share a state.
  Value key;    // One row.
  Value value;  // One row.
  Value decay;  // One column of factors, or one factor. It may be absent, as may the rate.
  Value rate;
};

/// The new state, and the output.
std::pair<Value, Value> attend_to_token(Builder& b, const LinearTokens& tokens, const Value& position, Value state) {
  const auto now = [&](const Value& x) { return b.gather(x, position, 0); };
  const Value key = now(tokens.key);
  state = tokens.decay ? b.mul(state, now(tokens.decay)) : state;
  const Value update =
      tokens.rate ? b.mul(now(tokens.rate), b.sub(now(tokens.value), b.matmul(key, state))) : now(tokens.value);
  state = b.add(state, b.mul(b.move_axis(key, 2, 3), update));
  return {state, b.matmul(now(tokens.query), state)};
}

LinearTokens linear_tokens(Builder& b, const OnnxNode& node) {
  const int64_t query_heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t given_heads = node.integer("v_num_heads", 0);
  const int64_t heads = given_heads != 0 ? given_heads : key_heads;
  if (key_heads < 1 || query_heads < 1 || heads < 1 || query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (given_heads != 0 && query_heads != key_heads)) {
    invalid("{} query heads, {} key heads and {} value heads cannot share each other", query_heads, key_heads, heads);
  }
  const Shape& leading = node.input_of_rank_at_least(0, 3).shape();
  const auto by_head = [&](size_t index, int64_t own_heads, int64_t rows = 1) {
    const Value x = b.cast(node.input(index), DataType::Float32);
    if (x.rank() != 3 || x.extent(0) != leading[0] || x.extent(1) != leading[1] || x.extent(2) == 0 ||
        x.extent(2) % (own_heads * rows) != 0) {
      invalid("{} must be [{}, {}, a multiple of {}]", node.describe_input(index), leading[0], leading[1],
              own_heads * rows);
    }
    const int64_t width = x.extent(2) / (own_heads * rows);
    const Value split = b.reshape(b.move_axis(x, 1, 0), {leading[1], leading[0], own_heads, 1, rows, width});
    const Value repeated = b.broadcast(split, {leading[1], leading[0], own_heads, heads / own_heads, rows, width});
    return b.reshape(repeated, {leading[1], leading[0], heads, rows, width});
  };
  const std::string_view rule = node.string("update_rule", "gated_delta");
  if (node.has_input(4) != rule.starts_with("gated") || node.has_input(5) != rule.ends_with("delta")) {
    invalid("the rule is {}: a gated rule, and no other, takes a decay, and a delta rule a beta", quote(rule));
  }
  return {by_head(0, key_heads, query_heads / key_heads), by_head(1, key_heads), by_head(2, heads),
          node.has_input(4) ? b.move_axis(b.exp(by_head(4, heads)), 3, 4) : Value(),
          node.has_input(5) ? by_head(5, node.input(5).extent(-1) == 1 ? 1 : heads) : Value()};
}

Operands import_linear_attention(Builder& b, const OnnxNode& node) {
  const LinearTokens tokens = linear_tokens(b, node);
  const int64_t count = tokens.key.extent(0);
  const Shape state_shape{tokens.key.extent(1), tokens.key.extent(2), tokens.key.extent(4), tokens.value.extent(4)};
  Value state =
      node.has_input(3) ? b.cast(node.input(3), DataType::Float32) : b.full(DataType::Float32, state_shape, 0);
  if (state.shape() != state_shape) {
    invalid("{} is the state, so it must be {}", node.describe_input(3), to_string(state_shape));
  }

  std::vector<Value> outputs;
  std::vector<Value> states;
  if (count == 1) {  // A decoding step needs no graph break.
    std::tie(state, outputs.emplace_back()) = attend_to_token(b, tokens, b.scalar(DataType::Int64, 0), state);
    states = {state};
  } else if (count > 1) {
    const Value end = b.scalar(DataType::Int64, static_cast<double>(count));
    LoopState start{b.scalar(DataType::Bool, 1), {b.scalar(DataType::Int64, 0), std::move(state)}, {}, {{}, {}}};
    const LoopState last = b.loop(std::move(start), [&](const LoopState& before) {
      const auto [after, output] = attend_to_token(b, tokens, before.carried[0], before.carried[1]);
      const Value next = b.add(before.carried[0], b.scalar(DataType::Int64, 1));
      return LoopState{b.compare(ComparisonOperation::Less, next, end),
                       {next, after},
                       {},
                       {{output}, node.wants_output(2) ? std::vector{after} : std::vector<Value>()}};
    });
    state = last.carried[1];
    outputs = last.lists[0];
    states = last.lists[1];
  }
  const auto batch_first = [&](const std::vector<Value>& steps, Shape shape) {
    shape.insert(0, count);
    return b.move_axis(steps.empty() ? b.full(DataType::Float32, shape, 0) : b.reshape(steps[0], shape), 0, 1);
  };
  const float scale = node.real("scale", 0);
  const Value y = batch_first(outputs, {state_shape[0], state_shape[1] * tokens.query.extent(3) * state_shape[3]});
  Operands results = {
      b.mul(y, b.scalar_like(y, scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(state_shape[2])))), state,
      node.wants_output(2) ? batch_first(states, state_shape) : Value()};
  results[1].declared_type = results[2].declared_type = node.operand(node.has_input(3) ? 3 : 0).type();
  return results;
}

constexpr Operator kLinearAttentionOperators[] = {
    {"LinearAttention",
     import_linear_attention,
     {.inputs = 6,
      .outputs = 3,
      .attributes = "kv_num_heads:int q_num_heads:int scale:float update_rule:string=linear|gated|delta|gated_delta "
                    "v_num_heads:int"}},
};

}  // namespace

std::span<const Operator> linear_attention_operators() {
  return kLinearAttentionOperators;
}

}  // namespace tercel::onnx
