// How the operators that make, rearrange and pick from tensors treat one that grows (growth.h).

#include <algorithm>
#include <iterator>

#include "formats/onnx/declared_types.h"
#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

std::vector<Linear> extents_of(const GrowingNode& node, size_t index) {
  std::vector<Linear> shape(node.stored_input(index).rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = node.extent(index, axis);
  }
  return shape;
}

Operands grow_shape(Builder& b, GrowingNode& node) {
  const std::vector<Linear> shape = extents_of(node, 0);
  const auto clamped = [rank = std::ssize(shape)](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(node.integer("start", 0));
  const std::vector<Linear> sizes(shape.begin() + start,
                                  shape.begin() + std::max(start, clamped(node.integer("end", std::ssize(shape)))));
  Shape values;
  for (const Linear& size : sizes) {
    values.push_back(node.length().at_capacity(size));
  }
  return {node.with_sizes(b.integers(values), sizes)};
}

Operands grow_constant_of_shape(Builder& /*b*/, GrowingNode& node) {
  const std::optional<GrowingAxis> axis = node.axis_of(node.sizes(0));
  node.fix_sizes(0);
  return node.import_growing(axis);
}

Operands grow_range(Builder& b, GrowingNode& node) {
  node.require(node.sizes(2) == std::vector{Linear::fixed(1)}, "counts in other steps than 1");
  const std::vector<Linear> start = node.sizes(0);
  const std::vector<Linear> limit = node.sizes(1);
  node.require(start.size() == 1 && limit.size() == 1, "has bounds that are not scalars");
  const Linear count = limit[0] - start[0];
  const std::optional<GrowingAxis> axis = node.axis_of({&count, 1});
  const Value steps = b.iota(std::max<int64_t>(node.length().at_capacity(count), 0));
  return {node.growing(b.cast(b.add(steps, node.length().now(b, start[0])), node.stored_input(0).type()), axis)};
}

/// For an operator that keeps the order of the elements. The growing axis must stay whole, after as many rows.
Operands grow_in_order(Builder& /*b*/, GrowingNode& node) {
  node.require_growing_only({0});
  if (!node.growing_axis(0)) {
    return node.import_plainly();
  }
  const GrowingAxis along = node.growing_axis(0).value();
  const Shape before = node.stored_input(0).shape();
  if (node.op().name == "Squeeze" && node.integers_or_input("axes", 1).empty()) {  // It would drop this one too.
    node.require(node.length().is_at_most(Linear::fixed(2), node.extent(0, along.axis)), "may drop the growing axis");
  }
  Operands results = node.import_plainly();
  const Shape& after = results.at(0).tensor.shape();
  size_t axis = 0;
  while (axis < after.size() && (after[axis] != before[along.axis] ||
                                 extent_product(after, 0, axis) != extent_product(before, 0, along.axis))) {
    ++axis;
  }
  return {node.growing(std::move(results[0]), GrowingAxis{axis, along.offset}, node.has_zero_padding(0))};
}

Operands grow_reshape(Builder& b, GrowingNode& node) {
  if (!node.growing_axis(0)) {
    return grow_in_order(b, node);
  }
  std::vector<Linear> shape = node.sizes(1);
  for (size_t axis = 0; axis < shape.size() && !node.flag("allowzero"); ++axis) {
    shape[axis] = shape[axis] == Linear() ? node.extent(0, axis) : shape[axis];
  }
  const std::optional<GrowingAxis> stated = node.axis_of(shape);
  node.fix_sizes(1);
  Operands results = grow_in_order(b, node);
  const GrowingAxis found = results[0].growth->axis.value();
  node.require(stated ? found == *stated : shape[found.axis] == Linear::fixed(-1), "fixes the growing axis");
  return results;
}

Operands grow_transpose(Builder& /*b*/, GrowingNode& node) {
  std::optional<GrowingAxis> along = node.growing_axis(0);
  if (along) {
    const std::span<const int64_t> order = node.integers("perm");
    along->axis = order.empty() ? node.stored_input(0).rank() - 1 - along->axis
                                : std::ranges::find(order, static_cast<int64_t>(along->axis)) - order.begin();
  }
  return node.import_growing(along, node.has_zero_padding(0));
}

Operands grow_expand(Builder& /*b*/, GrowingNode& node) {
  std::vector<Linear> shape = node.sizes(1);
  std::vector<Linear> own = extents_of(node, 0);
  const Linear one = Linear::fixed(1);
  const size_t rank = std::max(shape.size(), own.size());
  shape.insert(shape.begin(), rank - shape.size(), one);
  own.insert(own.begin(), rank - own.size(), one);
  for (size_t axis = 0; axis < rank; ++axis) {
    node.require(shape[axis] == one || own[axis] == one || shape[axis] == own[axis], "broadcasts unequal extents");
    shape[axis] = shape[axis] == one ? own[axis] : shape[axis];
  }
  const std::optional<GrowingAxis> axis = node.axis_of(shape);
  node.fix_sizes(1);
  return node.import_growing(axis, node.has_zero_padding(0));
}

Operands grow_concat(Builder& b, GrowingNode& node) {
  if (!node.has_growing_tensor()) {
    return node.import_plainly();
  }
  const size_t axis = normalize_axis(node.integer("axis"), node.stored_input(0).rank());
  const size_t count = node.input_count();
  std::optional<GrowingAxis> along = node.growing_axis(0);
  if (along && along->axis == axis && count > 1) {
    node.require_growing_only({0});
    std::vector<Value> rest;
    for (size_t index = 1; index < count; ++index) {
      node.require(node.operand(index).type() == node.operand(0).type(), "joins different types");
      rest.push_back(widen(b, node.padded(index)));
    }
    return {node.appended(0, b.concat(std::move(rest), static_cast<int64_t>(axis)))};
  }
  along = node.growing_axis(count - 1);
  if (along && along->axis == axis) {  // The padding is already at the end.
    node.require_growing_only({count - 1});
    for (size_t index = 0; index + 1 < count; ++index) {
      along->offset += node.stored_input(index).extent(static_cast<int64_t>(axis));
    }
    return node.import_growing(along);
  }
  for (size_t index = 0; index < count; ++index) {
    node.require(node.growing_axis(index) == along, "joins tensors that grow differently");
  }
  return node.import_growing(along);
}

Operands grow_split(Builder& /*b*/, GrowingNode& node) {
  node.require_growing_only({0});
  const std::optional<GrowingAxis> along = node.growing_axis(0);
  node.require(!along || along->axis != normalize_axis(node.integer("axis", 0), node.stored_input(0).rank()),
               "splits the growing axis");
  Operands parts = node.import_plainly();
  for (Operand& part : parts) {
    part = node.growing(std::move(part), along, node.has_zero_padding(0));
  }
  return parts;
}

/// A bound of a Slice with a step of 1, counted from the front and clamped to the axis.
Linear slice_bound(const Length& length, Linear bound, const Linear& extent) {
  if (!length.is_at_most({}, bound)) {
    bound = bound + extent;
  }
  if (!length.is_at_most({}, bound)) {
    return {};
  }
  return length.is_at_most(bound, extent) ? bound : extent;
}

Operands grow_slice(Builder& b, GrowingNode& node) {
  node.require_growing_only({0});
  const auto list = [&](std::string_view name, size_t index) {
    std::vector<Linear> values;
    std::ranges::transform(node.integers(name), std::back_inserter(values), Linear::fixed);
    return node.has_input_in_place_of(name, index) ? node.sizes(index) : values;
  };
  const std::vector<Linear> starts = list("starts", 1);
  const std::vector<Linear> ends = list("ends", 2);
  const std::vector<Linear> steps = node.has_input(4) ? node.sizes(4) : std::vector(starts.size(), Linear::fixed(1));
  node.require(node.growth(3) == nullptr && node.growth(4) == nullptr, "has axes or steps that follow the length");
  std::vector<Linear> shape = extents_of(node, 0);
  const PerAxis<size_t> axes = listed_axes(node.integers_or_input("axes", 3), shape.size(), starts.size());
  node.require(axes.size() == starts.size() && ends.size() == starts.size() && steps.size() == starts.size(),
               "has lists of different lengths");

  bool follows_length = false;
  for (size_t index = 0; index < axes.size(); ++index) {
    follows_length |= starts[index].slope != 0 || ends[index].slope != 0 || shape[axes[index]].slope != 0;
  }
  if (!follows_length) {
    return node.import_growing(node.growing_axis(0), node.has_zero_padding(0));
  }

  const Length& length = node.length();
  std::vector<Linear> firsts(shape.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    const size_t axis = axes[index];
    node.require(steps[index] == Linear::fixed(1), "slices in other steps than 1");
    firsts[axis] = slice_bound(length, starts[index], shape[axis]);
    shape[axis] = slice_bound(length, ends[index], shape[axis]) - firsts[axis];
    node.require(length.is_at_most(Linear::fixed(1), shape[axis]), "gives an empty slice");
    // Its padding, too, must lie inside the input.
    node.require(shape[axis].slope == 0 || firsts[axis].slope == 0, "gives a slice that both moves and grows");
  }
  const std::optional<GrowingAxis> along = node.axis_of(shape);
  SliceDescriptor slice{.steps = Shape(shape.size(), 1)};
  std::vector<Value> firsts_now;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    slice.starts.push_back(firsts[axis].slope == 0 ? firsts[axis].offset : 0);
    slice.shape.push_back(length.at_capacity(shape[axis]));
    firsts_now.push_back(b.reshape(length.now(b, firsts[axis]), {1}));
  }
  const Value x = widen(b, node.padded(0));
  const bool moves = std::ranges::any_of(firsts, [](const Linear& first) { return first.slope != 0; });
  Operand result = moves ? b.apply(slice, {x, b.concat(std::move(firsts_now), 0)}) : b.slice(x, slice);
  declare_type(result, node.operand(0).type());
  return {node.growing(std::move(result), along)};
}

/// Counts negative indices from the true end of a padded axis, and moves those beyond it out of the padding too, so
/// that they are still errors.
Value indices_into_padded(Builder& b, const GrowingNode& node, const Value& given, const Linear& extent) {
  const Length& length = node.length();
  node.require(!length.is_count(), "picks from an axis that may be empty");
  const Value indices = b.cast(given, DataType::Int64);
  const Value end = length.now(b, extent);
  const auto is_negative = [&](const Value& x) { return b.compare(ComparisonOperation::Less, x, b.scalar_like(x, 0)); };
  const Value counted = b.select(is_negative(indices), b.add(indices, end), indices);
  const Value is_outside =
      b.binary(BinaryOperation::Or, is_negative(counted), b.compare(ComparisonOperation::GreaterOrEqual, counted, end));
  return b.select(is_outside, length.now(b, Linear::fixed(length.at_capacity(extent))), counted);
}

Operands grow_gather(Builder& b, GrowingNode& node) {
  std::vector<Linear> shape = extents_of(node, 0);
  const size_t axis = normalize_axis(node.integer("axis", 0), shape.size());
  node.fill_padding(1, 0);
  if (shape[axis].slope != 0) {
    node.replace_input(1, indices_into_padded(b, node, node.stored_input(1), shape[axis]));
  }
  const std::vector<Linear> picked = extents_of(node, 1);
  shape.insert(shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis)), picked.begin(), picked.end());
  return node.import_growing(node.axis_of(shape));
}

/// A tensor that grows must have its elements picked singly, as when a padding mask is looked up by batch and position.
Operands grow_gather_nd(Builder& b, GrowingNode& node) {
  const std::vector<Linear> data = extents_of(node, 0);
  std::vector<Linear> shape = extents_of(node, 1);
  const int64_t depth = !shape.empty() && shape.back().slope == 0 ? shape.back().offset : 0;
  node.require(node.integer("batch_dims", 0) == 0 && depth > 0 &&
                   (node.growing_axis(0) ? depth == std::ssize(data) : depth <= std::ssize(data)),
               "picks blocks of a growing tensor");
  shape.pop_back();
  shape.insert(shape.end(), data.begin() + depth, data.end());
  node.fill_padding(1, 0);
  if (const std::optional<GrowingAxis> along = node.growing_axis(0)) {
    std::vector<Value> columns = b.split(node.stored_input(1), -1, std::vector<int64_t>(data.size(), 1));
    columns[along->axis] = indices_into_padded(b, node, columns[along->axis], data[along->axis]);
    node.replace_input(1, b.concat(std::move(columns), -1));
  }
  return node.import_growing(node.axis_of(shape));
}

/// Its positions count from the front, so the padding is beside the point.
Operands grow_trilu(Builder& /*b*/, GrowingNode& node) {
  node.require_growing_only({0});
  return node.import_growing(node.growing_axis(0));
}

constexpr GrowthRule kMovementGrowthRules[] = {
    {"Concat", grow_concat}, {"ConstantOfShape", grow_constant_of_shape},
    {"Expand", grow_expand}, {"Flatten Squeeze Unsqueeze", grow_in_order},
    {"Gather", grow_gather}, {"GatherND", grow_gather_nd},
    {"Range", grow_range},   {"Reshape", grow_reshape},
    {"Shape", grow_shape},   {"Slice", grow_slice},
    {"Split", grow_split},   {"Transpose", grow_transpose},
    {"Trilu", grow_trilu},
};

}  // namespace

std::span<const GrowthRule> movement_growth_rules() {
  return kMovementGrowthRules;
}

}  // namespace tercel::onnx
