// Operators that pick or place elements by position.

#include <algorithm>

#include "core/errors.h"
#include "formats/onnx/growing/counted.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

Value index_input(Builder& b, const OnnxNode& node, size_t index) {
  const Value indices = node.input(index);
  if (!is_integer(indices.type())) {
    invalid("{} is {}, but must hold integers", node.describe_input(index), to_string(indices.type()));
  }
  return b.cast(indices, DataType::Int64);
}

/// The mean of each element and its updates. `add` scatters updates into a tensor, and `pick` gathers from their
/// places.
template <typename Add, typename Pick>
Value scattered_mean(Builder& b, const Value& data, const Value& updates, Add add, Pick pick) {
  const DataType type = is_float(data.type()) || data.type() == DataType::UInt64 ? data.type() : DataType::Int64;
  const Value counts = add(b.full(type, data.shape(), 1), b.full(type, updates.shape(), 1));
  if (is_float(type)) {
    return b.div(add(data, updates), counts);
  }
  // A sum of integers may overflow where their mean does not, so the quotients and the remainders are summed apart.
  const Value counts_of_updates = pick(counts);
  const auto sum_of = [&](BinaryOperation part) {
    return add(b.binary(part, b.cast(data, type), counts), b.binary(part, b.cast(updates, type), counts_of_updates));
  };
  const Value whole = sum_of(BinaryOperation::FloorDiv);
  return b.cast(b.add(whole, b.div(sum_of(BinaryOperation::FloorMod), counts)), data.type());
}

/// `gather` is the operation that reads the places which `scatter` writes.
template <typename Scatter, typename Gather>
Value scatter_with_reduction(Builder& b, const OnnxNode& node, Scatter scatter, const Gather& gather) {
  using enum ScatterOperation;
  const Value indices = index_input(b, node, 1);
  scatter.operation = node.choice<ScatterOperation>(
      "reduction", {{"none", Replace}, {"add", Add}, {"mul", Mul}, {"max", Max}, {"min", Min}, {"mean", Add}});
  const auto apply = [&](const Value& data, const Value& updates) {
    return b.apply(scatter, {data, indices, updates});
  };
  if (node.string("reduction", "none") != "mean") {
    return apply(node.input(0), node.input(2));
  }
  return scattered_mean(b, node.input(0), node.input(2), apply, [&](const Value& x) {
    return b.apply(gather, {x, indices});
  });
}

Value import_gather(Builder& b, const OnnxNode& node) {
  // A half-precision embedding table stays as it is, and only the rows that are picked are widened.
  return b.gather(node.stored_input(0), node.input(1), node.integer("axis", 0));
}

Value import_gather_elements(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  return b.apply(GatherElementsDescriptor{.axis = axis}, {x, index_input(b, node, 1)});
}

Value import_gather_nd(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const size_t batch_dims = normalize_axis(node.integer("batch_dims", 0), x.rank());
  return b.apply(GatherNdDescriptor{.batch_dims = batch_dims}, {x, index_input(b, node, 1)});
}

Value import_scatter_elements(Builder& b, const OnnxNode& node) {
  const size_t axis = normalize_axis(node.integer("axis", 0), node.stored_input(0).rank());
  return scatter_with_reduction(b, node, ScatterElementsDescriptor{.axis = axis},
                                GatherElementsDescriptor{.axis = axis});
}

Value import_scatter_nd(Builder& b, const OnnxNode& node) {
  return scatter_with_reduction(b, node, ScatterNdDescriptor{}, GatherNdDescriptor{});
}

Operands import_non_zero(Builder& b, const OnnxNode& node) {
  const Value x = b.with_rank(node.input(0), 1);
  return {counted_operand(b, b.apply_many(NonZeroDescriptor{}, {x}), 1, std::ssize(x.shape()), [&](const Value& rows) {
    return b.transpose(rows, {1, 0});
  })};
}

Operands import_compress(Builder& b, const OnnxNode& node) {
  if (node.stored_input(1).rank() != 1) {
    invalid("{} must be a vector", node.describe_input(1));
  }
  const Value x = node.has("axis") ? node.input(0) : b.reshape(node.input(0), {-1});
  const size_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  return {counted_operand(
      b, b.apply_many(NonZeroDescriptor{}, {node.input(1)}), axis, x.elements() / std::max<int64_t>(x.shape()[axis], 1),
      [&](const Value& rows) { return b.gather(x, b.squeeze(rows, Shape{1}), static_cast<int64_t>(axis)); })};
}

Operands import_unique(Builder& b, const OnnxNode& node) {
  const Value x = node.has("axis") ? node.input(0) : b.reshape(node.input(0), {-1});
  const int64_t axis = node.integer("axis", 0);
  const AroundAxis around = around_axis(x.shape(), normalize_axis(axis, x.rank()));
  const Value slices = b.transpose(b.reshape(x, {around.outer, around.extent, around.inner}), {1, 0, 2});
  const std::vector<Value> found = b.apply_many(UniqueDescriptor{.sorted = node.flag("sorted", true)},
                                                {b.reshape(slices, {around.extent, around.outer * around.inner})});
  const Value firsts = b.counted_rows({found[0], found[3]});
  return {b.gather(x, firsts, axis), firsts, found[2], b.counted_rows({found[1], found[3]})};
}

Value import_reverse_sequence(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  const size_t time = normalize_axis(node.integer("time_axis", 0), 2);
  if (node.has("batch_axis") && normalize_axis(node.integer("batch_axis"), 2) == time) {
    invalid("batch_axis and time_axis are both {}, but one must be 0 and the other 1", time);
  }
  Shape per_sequence(x.rank(), 1);
  per_sequence[1 - time] = x.shape()[1 - time];
  return b.reverse_sequences(x, b.reshape(index_input(b, node, 1), per_sequence), time);
}

Operands import_non_max_suppression(Builder& b, const OnnxNode& node) {
  // The limit sets the size of the output's memory.
  const int64_t limit = node.has_input(2) ? b.resolve_integer(node.input(2)) : 0;
  const NonMaxSuppressionDescriptor suppression{.max_per_class = std::max<int64_t>(limit, 0),
                                                .centre_boxes = node.flag("center_point_box")};
  const std::vector<Value> rows_and_count =
      b.apply_many(suppression, {node.input(0), node.input(1),
                                 node.has_input(3) ? node.scalar_input(3) : b.scalar(DataType::Float32, 0),
                                 node.has_input(4) ? node.scalar_input(4) : Value()});
  return {counted_operand(b, rows_and_count, 0, rows_and_count[0].extent(1), std::identity())};
}

constexpr Operator kIndexingOperators[] = {
    {"Compress", import_compress, {.inputs = 2, .attributes = "axis:int", .elements = Elements::Moved}},
    {"Gather", import_gather, {.inputs = 2, .attributes = "axis:int", .elements = Elements::Moved}},
    {"GatherElements", import_gather_elements, {.inputs = 2, .attributes = "axis:int", .elements = Elements::Moved}},
    {"GatherND", import_gather_nd, {.inputs = 2, .attributes = "batch_dims:int", .elements = Elements::Moved}},
    {"NonMaxSuppression", import_non_max_suppression, {.inputs = 5, .attributes = "center_point_box:flag"}},
    {"NonZero", import_non_zero},
    {"ReverseSequence",
     import_reverse_sequence,
     {.inputs = 2, .attributes = "batch_axis:int time_axis:int", .elements = Elements::Moved}},
    {"Scatter", import_scatter_elements, {.inputs = 3, .attributes = "axis:int", .elements = Elements::Moved}},
    {"ScatterElements",
     import_scatter_elements,
     {.inputs = 3, .attributes = "axis:int reduction:string=none|add|mul|max|min|mean"}},
    {"ScatterND", import_scatter_nd, {.inputs = 3, .attributes = "reduction:string=none|add|mul|max|min|mean"}},
    {"Unique", import_unique, {.outputs = 4, .attributes = "axis:int sorted:flag"}},
};

}  // namespace

std::span<const Operator> indexing_operators() {
  return kIndexingOperators;
}

}  // namespace tercel::onnx
