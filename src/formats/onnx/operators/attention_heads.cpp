#include "formats/onnx/operators/attention_heads.h"

#include <algorithm>

#include "core/errors.h"

namespace tercel::onnx {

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

std::optional<float> nonzero_scale(const OnnxNode& node) {
  const float scale = node.real("scale", 0.0F);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value is_in_window(Builder& b, const TensorInfo& scores, const Value& positions, int64_t left, int64_t right) {
  // Wider than any sequence, and too narrow to overflow.
  constexpr int64_t kWidest = int64_t{1} << 60;
  const auto keys_compared = [&](ComparisonOperation comparison, int64_t offset) {
    const Value edges = b.add(positions, b.integers(Shape{std::clamp(offset, -kWidest, kWidest)}));
    return b.compare(comparison, b.iota(scores.shape[3]), edges);
  };
  const Value is_late_enough = left < 0 ? Value() : keys_compared(ComparisonOperation::GreaterOrEqual, -left);
  const Value is_early_enough = right < 0 ? Value() : keys_compared(ComparisonOperation::LessOrEqual, right);
  if (is_late_enough && is_early_enough) {
    return b.binary(BinaryOperation::And, is_late_enough, is_early_enough);
  }
  return is_late_enough ? is_late_enough : is_early_enough;
}

Value query_positions(Builder& b, const TensorInfo& scores, const Value& first) {
  return b.add(b.unsqueeze(b.iota(scores.shape[2]), Shape{1}), first);
}

Value is_before(Builder& b, const TensorInfo& scores, const Value& ends) {
  return b.compare(ComparisonOperation::Less, b.iota(scores.shape[3]),
                   b.reshape(b.cast(ends, DataType::Int64), {scores.shape[0], 1, 1, 1}));
}

Value mask_bias(Builder& b, const TensorInfo& scores, const Value& is_visible, double penalty) {
  return b.select(is_visible, b.scalar(scores.type, 0), b.scalar(scores.type, penalty));
}

Value add_masks(Builder& b, const Value& first, const Value& second) {
  return first ? b.add(first, second) : second;
}

}  // namespace tercel::onnx
