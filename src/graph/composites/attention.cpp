// Attention, in both directions. `attend` turns an importer's dense heads into one Attention operation, whose layouts
// say where each head lies in its inputs. `decompose` takes the heads out of the inputs again, and hands them to
// `attend_in_stages`, the only place where attention is spelled out.
//
// For example, with 4 query heads and keys of [1, 2, 5, 8], the keys' layout has a head stride of 40, a row stride of
// 8, and 2 sharing heads: query heads 0 and 1 read the keys at element 0, and heads 2 and 3 those at element 40.

#include "graph/composites/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/composites/composite.h"

namespace tercel {
namespace {

void expect_shared_heads(const Value& queries, const Value& shared) {
  if (queries.rank() != 4 || shared.rank() != 4 || shared.extent(0) != queries.extent(0) || shared.extent(1) == 0 ||
      queries.extent(1) % shared.extent(1) != 0) {
    invalid("{} and {} must be [batch, heads, positions, size], and the second's heads must divide the first's",
            to_string(queries.shape()), to_string(shared.shape()));
  }
}

void check_attention_operands(const AttentionOperands& in) {
  const Shape scores = attention_scores_info(in.queries, in.keys).shape;
  expect_shared_heads(in.queries, in.values);
  if (in.values.extent(2) != in.keys.extent(2)) {
    invalid("the keys {} and the values {} must have the same number of positions", to_string(in.keys.shape()),
            to_string(in.values.shape()));
  }
  if (in.mask && broadcast_shapes(scores, in.mask.shape()) != scores) {
    invalid("a mask or bias of {} does not fit the scores {}", to_string(in.mask.shape()), to_string(scores));
  }
}

double scale_of(const AttentionOperands& in) {
  return in.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(in.queries.extent(3), 1))));
}

Value times(Builder& b, const Value& x, double factor) {
  return factor == 1 ? x : b.mul(x, b.scalar_like(x, factor));
}

/// Stacks the rows of the heads of `x` that share a head of `shared`, so that the product need not repeat that.
Value grouped_product(Builder& b, const Value& x, const Value& shared, bool transpose_shared) {
  const int64_t groups = shared.extent(1);
  const Value stacked = b.reshape(x, {x.extent(0), groups, x.extent(1) / groups * x.extent(2), x.extent(3)});
  const Value product = b.apply(MatMulDescriptor{.transpose_b = transpose_shared}, {stacked, shared});
  return b.reshape(product, {x.extent(0), x.extent(1), x.extent(2), product.extent(3)});
}

/// A small scale goes before the product and a large one after it, so only a score that is too large overflows.
Value scaled_scores(Builder& b, const AttentionOperands& in) {
  const double scale = scale_of(in);
  return std::abs(scale) <= 1 ? grouped_product(b, times(b, in.queries, scale), in.keys, true)
                              : times(b, grouped_product(b, in.queries, in.keys, true), scale);
}

Value soft_capped(Builder& b, const Value& scores, float cap) {
  const Value bound = b.scalar_like(scores, cap);
  return b.mul(b.unary(UnaryOperation::Tanh, b.div(scores, bound)), bound);
}

Value masked_scores(Builder& b, const Value& scores, const AttentionOperands& in) {
  Value sum = b.add(scores, in.mask);
  if (!in.greatest_fill) {
    return sum;
  }
  const Value is_fill = b.compare(ComparisonOperation::LessOrEqual, in.mask, b.scalar_like(sum, *in.greatest_fill));
  return b.select(is_fill, in.mask, sum);
}

Value softmax_with_sinks(Builder& b, const Value& scores, const Value& sinks) {
  const Value column = b.broadcast(sinks, {scores.extent(0), scores.extent(1), scores.extent(2), 1});
  return b.slice(b.softmax(b.concat({scores, column}, 3), -1), 3, 0, scores.extent(3));
}

/// Of a dense [batch, groups, rows, columns] that serves `heads` heads. An axis of extent 1 broadcasts.
HeadLayout dense_layout(const Shape& shape, int64_t heads) {
  const Strides strides = dense_strides(shape);
  const auto stride = [&](size_t axis) { return shape[axis] == 1 ? 0 : strides[axis]; };
  return {0, stride(0), stride(1), stride(2), shape[1] == 1 ? 1 : heads / shape[1]};
}

/// The matrices that `layout` finds in `x`, as a dense tensor that broadcasts to `heads`. With `keeps_groups` it has
/// one head for each group of sharing heads.
Value dense_heads(Builder& b, const Value& x, const HeadLayout& layout, const Shape& heads, bool keeps_groups) {
  const int64_t sharing = keeps_groups && heads[1] % layout.sharing_heads == 0 ? layout.sharing_heads : 1;
  const Shape shape{layout.batch_stride == 0 ? 1 : heads[0], layout.head_stride == 0 ? 1 : heads[1] / sharing,
                    layout.row_stride == 0 ? 1 : heads[2], heads[3]};
  if (layout == dense_layout(shape, heads[1]) && x.elements() == element_count(shape)) {
    return b.reshape(x, shape);
  }
  const auto multiples = [&](size_t axis, const Value& counts, int64_t stride) {
    return b.along_axis(b.mul(counts, b.integers(Shape{stride})), axis, 4);
  };
  const Value groups = b.div(b.iota(shape[1]), b.integers(Shape{layout.sharing_heads / sharing}));
  Value positions = b.add(b.integers(Shape{layout.offset}), multiples(0, b.iota(shape[0]), layout.batch_stride));
  positions = b.add(positions, multiples(1, groups, layout.head_stride));
  positions = b.add(positions, multiples(2, b.iota(shape[2]), layout.row_stride));
  return b.gather(b.reshape(x, {x.elements()}), b.add(positions, b.iota(shape[3])), 0);
}

/// [batch, heads, rows, columns] of the queries, the keys, the values and the mask.
std::array<Shape, 4> operand_shapes(const AttentionDescriptor& attention) {
  const auto heads = [&](int64_t rows, int64_t columns) {
    return Shape{attention.batch, attention.heads, rows, columns};
  };
  return {heads(attention.queries, attention.key_size), heads(attention.keys, attention.key_size),
          heads(attention.keys, attention.value_size), heads(attention.queries, attention.keys)};
}

/// Throws unless all the heads that `layout` addresses lie inside `input`. `heads` is [batch, heads, rows, columns],
/// and not empty.
void expect_within(const TensorInfo& input, const HeadLayout& layout, const Shape& heads) {
  const auto& [offset, batch_stride, head_stride, row_stride, sharing_heads] = layout;
  if (std::min({offset, batch_stride, head_stride, row_stride}) < 0 || sharing_heads < 1) {
    invalid("the heads' offset and strides must not be negative, and each matrix must serve a head");
  }
  int64_t end = checked_add(offset, heads[3]);
  end = checked_add(end, checked_mul(heads[0] - 1, batch_stride));
  end = checked_add(end, checked_mul((heads[1] - 1) / sharing_heads, head_stride));
  end = checked_add(end, checked_mul(heads[2] - 1, row_stride));
  if (end > input.elements()) {
    invalid("the heads {} need {} elements as they are laid out, but found {}", to_string(heads), end,
            to_string(input));
  }
}

}  // namespace

TensorInfo attention_scores_info(const Value& queries, const Value& keys) {
  expect_shared_heads(queries, keys);
  if (keys.extent(3) != queries.extent(3)) {
    invalid("the queries {} and the keys {} must have heads of the same size", to_string(queries.shape()),
            to_string(keys.shape()));
  }
  return {queries.type(), {queries.extent(0), queries.extent(1), queries.extent(2), keys.extent(2)}};
}

AttentionStages attend_in_stages(Builder& b, const AttentionOperands& in) {
  check_attention_operands(in);
  const Value scores = scaled_scores(b, in);
  const Value capped = in.soft_cap > 0 ? soft_capped(b, scores, in.soft_cap) : scores;
  const Value masked = in.mask ? masked_scores(b, capped, in) : capped;
  Value weights = in.sinks ? softmax_with_sinks(b, masked, in.sinks) : b.softmax(masked, -1);
  if (in.zeroes_nan_weights) {
    const Value is_nan = b.compare(ComparisonOperation::NotEqual, weights, weights);
    weights = b.select(is_nan, b.scalar_like(weights, 0), weights);
  }
  const Value result = grouped_product(b, b.cast(weights, in.values.type()), in.values, false);
  return {scores, capped, masked, weights, b.cast(result, scores.type())};
}

Value attend(Builder& b, const AttentionOperands& in) {
  check_attention_operands(in);
  const bool is_empty = in.queries.elements() == 0 || in.values.elements() == 0;
  if (in.soft_cap > 0 || in.sinks || is_empty || in.values.type() != in.queries.type()) {
    return attend_in_stages(b, in).result;
  }
  // The descriptor's scale is a float, which would round that of float64 queries.
  const auto scale = static_cast<float>(scale_of(in));
  const bool holds_scale = in.queries.type() != DataType::Float64 && std::isnormal(scale);
  AttentionDescriptor attention{.batch = in.queries.extent(0),
                                .heads = in.queries.extent(1),
                                .queries = in.queries.extent(2),
                                .keys = in.keys.extent(2),
                                .key_size = in.keys.extent(3),
                                .value_size = in.values.extent(3),
                                .scale = holds_scale ? scale : 1,
                                .greatest_fill = in.greatest_fill,
                                .zeroes_nan_weights = in.zeroes_nan_weights};
  std::vector<Value> inputs{holds_scale ? in.queries : times(b, in.queries, scale_of(in)), in.keys, in.values};
  if (in.mask) {
    // A layout can repeat the mask along every axis but the last.
    const Value mask = b.with_rank(in.mask, 4);
    inputs.push_back(b.broadcast(mask, with_extent(mask.info(), 3, attention.keys).shape));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    attention.layouts[index] = dense_layout(inputs[index].shape(), attention.heads);
  }
  return b.apply(attention, inputs);
}

template <>
Outputs infer(const AttentionDescriptor& attention, const Operands& in) {
  const std::array<Shape, 4> shapes = operand_shapes(attention);
  const DataType type = in.of_type(0, kFloats).type;
  for (size_t index = 0; index < shapes.size(); ++index) {
    if (element_count(shapes[index]) == 0) {
      invalid("the heads {} must not be empty", to_string(shapes[index]));
    }
    if (index != AttentionDescriptor::kMaskInput || in.optional(index) != nullptr) {
      expect_within(in.of_type(index, type), attention.layouts[index], shapes[index]);
    }
  }
  if (attention.output_order.size() != 4 || attention.output_order[3] != 3) {
    invalid("the output's order must have four axes, and keep the last");
  }
  const Shape result{attention.batch, attention.heads, attention.queries, attention.value_size};
  return TensorInfo{type, attention.output_order.apply(result)};
}

template <>
std::vector<Value> decompose(Builder& b, const AttentionDescriptor& attention, const CompositeInputs& in) {
  constexpr size_t kMask = AttentionDescriptor::kMaskInput;
  const std::array<Shape, 4> shapes = operand_shapes(attention);
  const auto heads_of = [&](size_t index, bool keeps_groups) {
    return dense_heads(b, in[index], attention.layouts[index], shapes[index], keeps_groups);
  };
  const auto shared_heads_of = [&](size_t index) {
    const Value groups = heads_of(index, true);
    return b.broadcast(groups, {attention.batch, groups.extent(1), attention.keys, groups.extent(3)});
  };
  const AttentionOperands operands{.queries = b.broadcast(heads_of(0, false), shapes[0]),
                                   .keys = shared_heads_of(1),
                                   .values = shared_heads_of(2),
                                   .mask = in[kMask] ? heads_of(kMask, false) : Value(),
                                   .scale = attention.scale,
                                   .greatest_fill = attention.greatest_fill,
                                   .zeroes_nan_weights = attention.zeroes_nan_weights};
  return {b.transpose(attend_in_stages(b, operands).result, attention.output_order)};
}

}  // namespace tercel
