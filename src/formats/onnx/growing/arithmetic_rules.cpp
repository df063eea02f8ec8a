// How the operators that compute treat a tensor that grows (growth.h). Where one sums along the growing axis, the
// padding is first given the value that changes nothing.

#include <algorithm>
#include <limits>

#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

/// The growing axis must meet only itself, or an extent of 1.
Operands grow_elementwise(Builder& /*b*/, GrowingNode& node) {
  std::vector<Linear> shape;
  const Linear one = Linear::fixed(1);
  for (size_t index = 0; index < node.input_count(); ++index) {
    const size_t rank = node.has_input(index) ? node.stored_input(index).rank() : 0;
    shape.insert(shape.begin(), rank - std::min(rank, shape.size()), one);
    for (size_t axis = 0; axis < rank; ++axis) {
      const Linear own = node.extent(index, axis);
      Linear& common = shape[shape.size() - rank + axis];
      node.require(own == one || common == one || own == common, "broadcasts unequal extents");
      common = common == one ? own : common;
    }
  }
  // Integers that are divided by zero are an error, even in the padding.
  const std::string_view name = node.op().name;
  if (is_among(name, "Div Mod Pow") && is_integer(node.stored_input(0).type())) {
    node.fill_padding(0, 1);
    node.fill_padding(1, 1);
  }
  return node.import_growing(node.axis_of(shape), name == "Cast" && node.has_zero_padding(0));
}

Operands grow_cast_like(Builder& /*b*/, GrowingNode& node) {
  return node.import_growing(node.growing_axis(0), node.has_zero_padding(0));
}

Operands grow_matmul(Builder& /*b*/, GrowingNode& node) {
  const size_t left_rank = node.stored_input(0).rank();
  const size_t right_rank = node.stored_input(1).rank();
  node.require(left_rank >= 2 && right_rank >= 2, "multiplies a vector");
  for (const size_t index : {0, 1}) {
    const std::optional<GrowingAxis> own = node.growing_axis(index);
    node.require(!own || own->axis + 2 >= node.stored_input(index).rank(), "has a batch that grows");
  }
  const Linear depth = node.extent(0, left_rank - 1);
  node.require(depth == node.extent(1, right_rank - 2), "multiplies unequal depths");
  if (depth.slope != 0) {  // Both, since zero times NaN is NaN.
    node.fill_padding(0, 0);
    node.fill_padding(1, 0);
  }
  std::vector<Linear> shape(std::max(left_rank, right_rank) - 2);
  shape.push_back(node.extent(0, left_rank - 2));
  shape.push_back(node.extent(1, right_rank - 1));
  return node.import_growing(node.axis_of(shape));
}

Operands grow_softmax(Builder& /*b*/, GrowingNode& node) {
  const std::optional<GrowingAxis> along = node.growing_axis(0);
  if (along) {
    // Before opset 13, all the axes from `axis` on count as one.
    const bool flattens = node.opset() < 13;
    const size_t axis = normalize_axis(node.integer("axis", flattens ? 1 : -1), node.stored_input(0).rank());
    if (along->axis == axis || (flattens && along->axis > axis)) {
      node.fill_padding(0, -kEndless);
    }
  }
  return node.import_growing(along);
}

Operands grow_reduction(Builder& /*b*/, GrowingNode& node) {
  node.require_growing_only({0});
  std::optional<GrowingAxis> along = node.growing_axis(0);
  if (!along) {
    return node.import_plainly();
  }
  node.require(node.growth(1) == nullptr, "has axes that follow the length");
  const size_t rank = node.stored_input(0).rank();
  AxisSet axes;
  for (const int64_t axis : node.integers_or_input("axes", 1)) {
    axes.set(normalize_axis(axis, rank));
  }
  if (axes.none() && !node.flag("noop_with_empty_axes")) {
    axes = axis_range(0, rank);
  }
  if (!axes[along->axis]) {
    along->axis -= node.flag("keepdims", true) ? 0 : (axes & axis_range(0, along->axis)).count();
    return node.import_growing(along);
  }
  const bool is_bool = node.stored_input(0).type() == DataType::Bool;
  const std::string_view name = node.op().name;
  node.fill_padding(0, name == "ReduceMin" ? kEndless : name == "ReduceMax" && !is_bool ? -kEndless : 0);
  return node.import_plainly();
}

Operands grow_cumulative_sum(Builder& /*b*/, GrowingNode& node) {
  node.require_growing_only({0});
  node.fill_padding(0, 0);  // It may run backwards.
  return node.import_growing(node.growing_axis(0));
}

constexpr GrowthRule kArithmeticGrowthRules[] = {
    {"Abs Add And BitwiseAnd BitwiseNot BitwiseOr Cast Ceil Clip Cos Div Equal Exp Floor Greater GreaterOrEqual IsInf "
     "IsNaN Less LessOrEqual Log Max Min Mod Mul Neg Not Or Pow Reciprocal Relu Sigmoid Sign Sin Sqrt Sub Sum Tanh "
     "Where Xor",
     grow_elementwise},
    {"CastLike", grow_cast_like},
    {"CumSum", grow_cumulative_sum},
    {"LogSoftmax Softmax", grow_softmax},
    {"MatMul", grow_matmul},
    {"ReduceMax ReduceMin ReduceSum", grow_reduction},
};

}  // namespace

std::span<const GrowthRule> arithmetic_growth_rules() {
  return kArithmeticGrowthRules;
}

}  // namespace tercel::onnx
