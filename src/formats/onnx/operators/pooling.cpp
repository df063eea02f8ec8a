// Pools, and the operators that undo or are built from them.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "formats/onnx/operators/sliding_window.h"
#include "graph/axes.h"
#include "graph/definitions/window.h"

namespace tercel::onnx {
namespace {

PoolingDescriptor pooling_of(const OnnxNode& node, const Value& x, PoolingOperation operation) {
  return {.operation = operation,
          .window = window_over(node, x, node.integers("kernel_shape")),
          .ceil_mode = node.flag("ceil_mode"),
          .count_padding = node.flag("count_include_pad")};
}

Value pool(Builder& b, const PoolingDescriptor& pooling, const Value& x) {
  return b.channels_first(b.apply(pooling, {b.channels_last(x)}));
}

Value import_average_pool(Builder& b, const OnnxNode& node) {
  const Value x = image_input(node);
  return pool(b, pooling_of(node, x, PoolingOperation::Average), x);
}

/// Each maximum's position in the whole of x.
Value max_pool_indices(Builder& b, const OnnxNode& node, const Value& x) {
  Value in_plane = pool(b, pooling_of(node, x, PoolingOperation::ArgMax), x);
  const Shape extents(spatial_extents(x));
  if (node.flag("storage_order")) {
    const Shape reversed(std::reverse_iterator(extents.end()), std::reverse_iterator(extents.begin()));
    const Value column_major = b.with_rank(b.reshape(b.iota(element_count(extents)), reversed), 3);
    in_plane = b.gather(b.reshape(b.transpose(column_major, {2, 1, 0}), {-1}), in_plane, 0);
  }
  Shape planes = {x.extent(0), x.extent(1)};
  planes.resize(x.rank(), 1);
  const Value plane_starts = b.mul(b.iota(element_count(planes)), b.integers(Shape{element_count(extents)}));
  return b.add(in_plane, b.reshape(plane_starts, planes));
}

Operands import_max_pool(Builder& b, const OnnxNode& node) {
  const Value x = image_input(node);
  return {node.wants_output(0) ? pool(b, pooling_of(node, x, PoolingOperation::Max), x) : Value(),
          node.wants_output(1) ? max_pool_indices(b, node, x) : Value()};
}

/// The p-norm, where `sum` adds up the powers.
template <typename Sum>
Value lp_norm(Builder& b, const OnnxNode& node, const Value& x, Sum sum) {
  const auto p = static_cast<double>(node.integer("p", 2));
  if (p < 1) {
    invalid("p is {}, but must be at least 1", node.integer("p"));
  }
  return b.pow(sum(b.pow(b.abs(x), b.scalar_like(x, p))), b.scalar_like(x, 1 / p));
}

Value import_lp_pool(Builder& b, const OnnxNode& node) {
  const Value x = image_input(node);
  // The sum is the average times the taps only if every tap counts, so the overhang of ceil_mode becomes padding.
  PoolingDescriptor pooling = pooling_of(node, x, PoolingOperation::Average);
  double taps = 1;
  for (WindowAxis& axis : pooling.window) {
    taps *= static_cast<double>(axis.kernel);
    if (pooling.ceil_mode) {
      axis.pad_after = std::min(axis.pad_after + axis.stride - 1, axis.span() - 1);
    }
  }
  pooling.ceil_mode = false;
  pooling.count_padding = true;
  return lp_norm(b, node, x,
                 [&](const Value& powers) { return b.mul(pool(b, pooling, powers), b.scalar_like(x, taps)); });
}

template <ReduceOperation Operation>
Value import_global_pool(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  return b.reduce(Operation, x, axis_range(2, x.rank()), true);
}

Value import_global_lp_pool(Builder& b, const OnnxNode& node) {
  return lp_norm(b, node, node.input_of_rank_at_least(0, 2), [&](const Value& powers) {
    return b.reduce(ReduceOperation::Sum, powers, axis_range(2, powers.rank()), true);
  });
}

/// The least shape that the node's window pools to that of `x`.
Shape unpooled_shape(const OnnxNode& node, const Value& x) {
  const size_t rank = x.rank() - 2;
  const auto list = [&](std::string_view name, size_t length, int64_t fallback) {
    const std::span<const int64_t> given = node.integers(name);
    check_list_length(name, given.empty() && name != "kernel_shape" ? length : given.size(), length);
    return given.empty() ? std::vector(length, fallback) : std::vector(given.begin(), given.end());
  };
  const std::vector<int64_t> kernel = list("kernel_shape", rank, 1);
  const std::vector<int64_t> strides = list("strides", rank, 1);
  const std::vector<int64_t> pads = list("pads", 2 * rank, 0);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < rank; ++axis) {
    const WindowAxis along{
        .kernel = kernel[axis], .stride = strides[axis], .pad_before = pads[axis], .pad_after = pads[rank + axis]};
    check_window_axis(along);
    shape[2 + axis] =
        checked_add(checked_mul(shape[2 + axis] - 1, along.stride), along.kernel - along.pad_before - along.pad_after);
  }
  return shape;
}

/// The indices count the elements of the whole output.
Value import_max_unpool(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 3);
  Shape shape = unpooled_shape(node, x);
  if (node.has_input(2)) {
    shape = Shape(b.resolve_integers(node.input(2)));
    check_list_length("output_shape", shape.size(), x.rank());
  }
  if (node.stored_input(1).shape() != x.shape()) {
    invalid("{} must have an index for each element of {}", node.describe_input(1), node.describe_input(0));
  }
  const Value zeros = b.reshape(b.full(x.type(), shape, 0), {-1});
  return b.reshape(b.apply(ScatterElementsDescriptor{}, {zeros, b.reshape(node.input(1), {-1}), b.reshape(x, {-1})}),
                   shape);
}

constexpr Operator kPoolingOperators[] = {
    {"AveragePool",
     import_average_pool,
     {.attributes = "ceil_mode:flag count_include_pad:flag", .shared_attributes = kWindowAttributes}},
    {"GlobalAveragePool", import_global_pool<ReduceOperation::Mean>},
    {"GlobalLpPool", import_global_lp_pool, {.attributes = "p:int"}},
    {"GlobalMaxPool", import_global_pool<ReduceOperation::Max>},
    {"LpPool", import_lp_pool, {.attributes = "ceil_mode:flag p:int", .shared_attributes = kWindowAttributes}},
    {"MaxPool",
     import_max_pool,
     {.outputs = 2, .attributes = "ceil_mode:flag storage_order:flag", .shared_attributes = kWindowAttributes}},
    {"MaxUnpool", import_max_unpool, {.inputs = 3, .attributes = "kernel_shape:ints pads:ints strides:ints"}},
};

}  // namespace

std::span<const Operator> pooling_operators() {
  return kPoolingOperators;
}

}  // namespace tercel::onnx
