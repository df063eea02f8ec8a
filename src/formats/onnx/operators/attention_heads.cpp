#include "formats/onnx/operators/attention_heads.h"

#include <utility>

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

std::string input_label(const OnnxNode& node, size_t index) {
  return "input " + quote(node.input_name(index));
}

void set_window(AttentionOperands& in, int64_t before, int64_t after, std::optional<int64_t> first_position) {
  const auto bound = [](int64_t keys) { return keys < 0 || keys > KeyWindow::kFarthest ? KeyWindow::kOpen : keys; };
  in.window = {bound(before), bound(after)};
  // Where the default position is the same, it is left, since it stays right as a cache grows.
  if (!in.window.is_open() && (in.lengths || first_position != in.keys.extent(2) - in.queries.extent(2))) {
    in.window.first_position = first_position;
  }
}

Value update_cache(Builder& b, const OnnxNode& node, size_t index, CacheUpdateDescriptor update, const Value& fresh,
                   const Value& starts) {
  const Value& cache = node.stored_input(index);
  const bool is_widened = fresh.type() == DataType::Float32 && is_float(cache.type()) && size_of(cache.type()) == 2;
  update.name = input_label(node, index);
  return b.apply(std::move(update), {cache, is_widened ? b.cast(fresh, cache.type()) : fresh, starts});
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
