#include "formats/onnx/operators/attention_heads.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

/// Stacks the rows of the heads of `x` that share a head of `shared`, so that the product need not repeat that.
Value grouped_product(Builder& b, const Value& x, const Value& shared, bool transpose_shared) {
  if (x.rank() != 4 || shared.rank() != 4 || shared.extent(0) != x.extent(0) || shared.extent(1) == 0 ||
      x.extent(1) % shared.extent(1) != 0) {
    invalid("{} and {} must be [batch, heads, positions, size], and the second's heads must divide the first's",
            to_string(x.shape()), to_string(shared.shape()));
  }
  const int64_t groups = shared.extent(1);
  const Value stacked = b.reshape(x, {x.extent(0), groups, x.extent(1) / groups * x.extent(2), x.extent(3)});
  const Value product = b.apply(MatMulDescriptor{.transpose_b = transpose_shared}, {stacked, shared});
  return b.reshape(product, {x.extent(0), x.extent(1), x.extent(2), product.extent(3)});
}

}  // namespace

Value split_heads(Builder& b, const Value& x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.extent(2) % heads != 0) {
    invalid("{} must be [batch, positions, size], with a size that divides into {} heads", to_string(x.shape()), heads);
  }
  return b.transpose(b.reshape(x, {x.extent(0), x.extent(1), heads, x.extent(2) / heads}), {0, 2, 1, 3});
}

Value merge_heads(Builder& b, const Value& heads) {
  return b.reshape(b.transpose(heads, {0, 2, 1, 3}),
                   {heads.extent(0), heads.extent(2), heads.extent(1) * heads.extent(3)});
}

Value after_past(Builder& b, const Value& past, const Value& heads) {
  return past ? b.concat({past, heads}, 2) : heads;
}

Value attention_scores(Builder& b, const Value& queries, const Value& keys, std::optional<float> scale) {
  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(queries.extent(-1)));
  return grouped_product(b, b.mul(queries, b.scalar_like(queries, factor)), keys, true);
}

Value weigh_values(Builder& b, const Value& weights, const Value& values) {
  return grouped_product(b, weights, values, false);
}

std::optional<float> nonzero_scale(const OnnxNode& node) {
  const float scale = node.real("scale", 0.0F);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value soft_capped(Builder& b, const OnnxNode& node, const Value& scores) {
  const float cap = node.real("softcap", 0.0F);
  if (!(cap > 0)) {
    return scores;
  }
  const Value bound = b.scalar_like(scores, cap);
  return b.mul(b.unary(UnaryOperation::Tanh, b.div(scores, bound)), bound);
}

Value is_in_window(Builder& b, const Value& scores, const Value& positions, int64_t left, int64_t right) {
  // Wider than any sequence, and too narrow to overflow.
  constexpr int64_t kWidest = int64_t{1} << 60;
  const auto keys_compared = [&](ComparisonOperation comparison, int64_t offset) {
    const Value edges = b.add(positions, b.integers(Shape{std::clamp(offset, -kWidest, kWidest)}));
    return b.compare(comparison, b.iota(scores.extent(3)), edges);
  };
  const Value is_late_enough = left < 0 ? Value() : keys_compared(ComparisonOperation::GreaterOrEqual, -left);
  const Value is_early_enough = right < 0 ? Value() : keys_compared(ComparisonOperation::LessOrEqual, right);
  if (is_late_enough && is_early_enough) {
    return b.binary(BinaryOperation::And, is_late_enough, is_early_enough);
  }
  return is_late_enough ? is_late_enough : is_early_enough;
}

Value query_positions(Builder& b, const Value& scores, const Value& first) {
  return b.add(b.unsqueeze(b.iota(scores.extent(2)), Shape{1}), first);
}

Value is_before(Builder& b, const Value& scores, const Value& ends) {
  return b.compare(ComparisonOperation::Less, b.iota(scores.extent(3)),
                   b.reshape(b.cast(ends, DataType::Int64), {scores.extent(0), 1, 1, 1}));
}

Value mask_bias(Builder& b, const Value& scores, const Value& is_visible, double penalty) {
  return b.select(is_visible, b.scalar_like(scores, 0), b.scalar_like(scores, penalty));
}

Value add_to_scores(Builder& b, const Value& scores, const Value& bias) {
  if (broadcast_shapes(scores.shape(), bias.shape()) != scores.shape()) {
    invalid("a mask or bias of {} does not fit the scores {}", to_string(bias.shape()), to_string(scores.shape()));
  }
  return b.add(scores, bias);
}

}  // namespace tercel::onnx
