// Operators that make a tensor from shapes and positions.

#include <algorithm>

#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

using Comparison = ComparisonOperation;

/// 0, 1, 2... along one axis of a tensor whose other extents are 1.
Value positions_along(Builder& b, size_t axis, int64_t extent, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = extent;
  return b.reshape(b.iota(extent), shape);
}

/// For the matrices in the last two axes: whether `column - row` compares so with `diagonal`.
Value compare_with_diagonal(Builder& b, Comparison comparison, const Value& x, const Value& diagonal) {
  const Value offsets = b.sub(positions_along(b, 1, x.extent(-1), 2), positions_along(b, 0, x.extent(-2), 2));
  return b.compare(comparison, offsets, b.cast(diagonal, DataType::Int64));
}

Value import_shape(Builder& b, const OnnxNode& node) {
  const Shape& shape = node.stored_input(0).shape();
  const auto rank = static_cast<int64_t>(shape.size());
  const auto clamped = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamped(node.integer("start", 0));
  const int64_t end = std::max(start, clamped(node.integer("end", rank)));
  return b.integers({shape.begin() + start, shape.begin() + end});
}

Value import_size(Builder& b, const OnnxNode& node) {
  return b.scalar(DataType::Int64, static_cast<double>(node.stored_input(0).elements()));
}

Operands import_constant_of_shape(Builder& b, const OnnxNode& node) {
  Operand value = node.has("value") ? import_tensor(b, node.stored_tensor("value")) : b.scalar(DataType::Float32, 0);
  value.tensor = b.broadcast(b.reshape(value.tensor, {}), Shape(b.resolve_integers(node.input(0))));
  return {value};
}

Value import_range(Builder& b, const OnnxNode& node) {
  const Value start = node.scalar_input(0);
  const Value delta = node.scalar_input(2);
  if (delta.is_constant() && b.resolve_float(delta) == 0) {
    invalid("the step is 0, so the range never ends");
  }
  // The count alone is resolved, so that one plan serves every start.
  const DataType wide = is_float(start.type()) ? DataType::Float64 : DataType::Int64;
  const auto operand = [&](const Value& x) { return is_float(x.type()) ? x : b.cast(x, wide); };
  const Value backwards = b.cast(b.sub(operand(start), operand(node.scalar_input(1))), wide);
  const Value count = b.neg(b.binary(BinaryOperation::FloorDiv, backwards, b.cast(delta, wide)));
  const Value steps = b.iota(std::max<int64_t>(b.resolve_integer(count), 0));
  return b.add(start, b.mul(b.cast(steps, start.type()), delta));
}

Value import_eye_like(Builder& b, const OnnxNode& node) {
  const Value& x = node.stored_input(0);
  if (x.rank() != 2) {
    invalid("{} must be a matrix", node.describe_input(0));
  }
  const Value ones = compare_with_diagonal(b, Comparison::Equal, x, b.integers(Shape{node.integer("k", 0)}));
  return b.cast(ones, node.has("dtype") ? to_data_type(node.integer("dtype")) : x.type());
}

Value import_trilu(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  const Value diagonal = node.has_input(1) ? node.scalar_input(1) : b.scalar(DataType::Int64, 0);
  const Comparison side = node.flag("upper", true) ? Comparison::GreaterOrEqual : Comparison::LessOrEqual;
  return b.select(compare_with_diagonal(b, side, x, diagonal), x, b.scalar_like(x, 0));
}

Value import_one_hot(Builder& b, const OnnxNode& node) {
  const int64_t depth = b.resolve_integer(node.input(1));
  const Value values = node.input(2);
  if (values.shape() != Shape{2}) {
    invalid("{} must hold the two values for off and on", node.describe_input(2));
  }
  const int64_t axis = node.integer("axis", -1);
  const Value given = b.unsqueeze(b.cast(node.input(0), DataType::Int64), Shape{axis});
  const Value is_negative = b.compare(Comparison::Less, given, b.scalar_like(given, 0));
  const Value indices = b.select(is_negative, b.add(given, b.integers(Shape{depth})), given);
  const Value positions = positions_along(b, normalize_axis(axis, given.rank()), depth, given.rank());
  return b.select(b.compare(Comparison::Equal, indices, positions), b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1));
}

Value import_hardmax(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  if (x.elements() == 0) {
    return node.input(0);
  }
  // Before opset 13, all the axes from `axis` on count as one.
  const size_t axis = normalize_axis(node.integer("axis", node.opset() < 13 ? 1 : -1), x.rank());
  const AroundAxis around = around_axes(x.shape(), axis, node.opset() < 13 ? x.rank() : axis + 1);
  const Value rows = b.reshape(x, {around.outer, around.extent, around.inner});
  const Value largest = b.apply(ArgReduceDescriptor{.axis = 1}, {rows});
  const Value ones = b.compare(Comparison::Equal, largest, positions_along(b, 1, around.extent, 3));
  return b.reshape(b.cast(ones, x.type()), x.shape());
}

constexpr Operator kGeneratorsOperators[] = {
    {"ConstantOfShape", import_constant_of_shape, {.attributes = "value:tensor"}},
    {"EyeLike", import_eye_like, {.attributes = "dtype:type k:int"}},
    {"Hardmax", import_hardmax, {.attributes = "axis:int"}},
    {"OneHot", import_one_hot, {.inputs = 3, .attributes = "axis:int", .typed_like = 2, .elements = Elements::Moved}},
    {"Range", import_range, {.inputs = 3}},
    {"Shape", import_shape, {.attributes = "end:int start:int", .elements = Elements::Known}},
    {"Size", import_size, {.elements = Elements::Known}},
    {"Trilu", import_trilu, {.inputs = 2, .attributes = "upper:flag", .elements = Elements::Moved}},
};

}  // namespace

std::span<const Operator> generator_operators() {
  return kGeneratorsOperators;
}

}  // namespace tercel::onnx
