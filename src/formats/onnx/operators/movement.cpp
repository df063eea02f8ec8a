// Operators that rearrange, slice, join or extend tensors.

#include <algorithm>
#include <array>
#include <iterator>
#include <string>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

Value import_reshape(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  Shape shape(b.resolve_integers(node.input(1)));
  if (!node.flag("allowzero")) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] == 0 ? x.extent(static_cast<int64_t>(axis)) : shape[axis];
    }
  }
  return b.reshape(x, shape);
}

Value import_flatten(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const size_t axis = given == static_cast<int64_t>(x.rank()) ? x.rank() : normalize_axis(given, x.rank());
  return b.reshape(x, {extent_product(x.shape(), 0, axis), extent_product(x.shape(), axis, x.rank())});
}

Value import_squeeze(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const std::vector<int64_t> axes = node.integers_or_input("axes", 1);
  if (!axes.empty()) {
    return b.squeeze(x, axes);
  }
  Shape shape;
  std::remove_copy(x.shape().begin(), x.shape().end(), std::back_inserter(shape), 1);
  return b.reshape(x, shape);
}

Value import_unsqueeze(Builder& b, const OnnxNode& node) {
  return b.unsqueeze(node.input(0), node.integers_or_input("axes", 1));
}

Value import_transpose(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  Shape order(node.integers("perm"));
  if (order.empty()) {
    for (size_t axis = x.rank(); axis-- > 0;) {
      order.push_back(static_cast<int64_t>(axis));
    }
  }
  return b.transpose(x, PermutationVector(order));
}

Value import_expand(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.broadcast(x, broadcast_shapes(x.shape(), Shape(b.resolve_integers(node.input(1)))));
}

Value import_tile(Builder& b, const OnnxNode& node) {
  return b.tile(node.input(0), b.resolve_integers(node.input(1)));
}

Value import_concat(Builder& b, const OnnxNode& node) {
  return b.concat(node.inputs(), node.integer("axis"));
}

Operands import_split(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  std::vector<int64_t> sizes = node.integers_or_input("split", 1);
  const auto count = static_cast<int64_t>(node.output_count());
  if (node.integer("num_outputs", count) != count) {
    invalid("attribute 'num_outputs' is {}, but it has {} outputs", node.integer("num_outputs"), count);
  }
  std::vector<int64_t> even_sizes(node.output_count());
  const int64_t size = ceil_div(x.extent(axis), count);
  for (int64_t part = 0; part < count; ++part) {
    even_sizes[part] = std::clamp<int64_t>(x.extent(axis) - part * size, 0, size);
  }
  if (sizes.empty()) {
    if (node.opset() < 18 && x.extent(axis) % count != 0) {
      invalid("axis {} of {} does not divide into {} equal parts", axis, node.describe_input(0), count);
    }
    sizes = std::move(even_sizes);
  } else if (node.has("num_outputs") && sizes != even_sizes) {
    const auto to_text = [](int64_t extent) { return std::to_string(extent); };
    invalid("'split' is [{}], but attribute 'num_outputs' makes parts of [{}]; give only one of the two",
            join(sizes, to_text, ","), join(even_sizes, to_text, ","));
  }
  const std::vector<Value> parts = b.split(x, axis, std::move(sizes));
  return {parts.begin(), parts.end()};
}

/// One of the axes that a Slice names. Its start and end, once counted from the front, are clamped to these bounds.
struct SlicedAxis {
  size_t axis;
  int64_t extent;
  int64_t step;

  int64_t lowest_end() const { return step > 0 ? 0 : -1; }
  int64_t highest() const { return step > 0 ? extent : extent - 1; }

  int64_t clamp(int64_t position, int64_t lowest) const {
    return std::min(std::max(position < 0 ? position + extent : position, lowest), highest());
  }

  /// `distance` is the clamped end less the clamped start.
  int64_t count(int64_t distance) const {
    const int64_t direction = step > 0 ? 1 : -1;
    return distance * direction > 0 ? (distance - direction) / step + 1 : 0;
  }
};

PerAxis<SlicedAxis> sliced_axes(Builder& b, const OnnxNode& node, const Value& x, size_t count) {
  const PerAxis<size_t> axes = listed_axes(node.integers_or_input("axes", 3), x.rank(), count);
  const std::vector<int64_t> steps =
      node.has_input(4) ? b.resolve_integers(node.input(4)) : std::vector<int64_t>(axes.size(), 1);
  check_list_length("starts", count, axes.size());
  check_list_length("steps", steps.size(), axes.size());
  PerAxis<SlicedAxis> sliced;
  for (size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) {
      invalid("the step along axis {} is 0, but must be positive or negative", axes[i]);
    }
    sliced.push_back({axes[i], x.shape()[axes[i]], steps[i]});
  }
  return sliced;
}

SliceDescriptor slice_of_distances(const Value& x, const PerAxis<SlicedAxis>& sliced,
                                   std::span<const int64_t> distances) {
  SliceDescriptor slice{.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1), .shape = x.shape()};
  for (size_t i = 0; i < sliced.size(); ++i) {
    const int64_t count = sliced[i].count(distances[i]);
    slice.shape[sliced[i].axis] = count;
    slice.steps[sliced[i].axis] = count > 1 ? sliced[i].step : 1;
  }
  return slice;
}

/// Clamps the bounds in the graph and resolves only their distances, so that a moving window needs one plan.
Value slice_from_run_time_starts(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const PerAxis<SlicedAxis> sliced = sliced_axes(b, node, x, node.input(1).elements());
  check_list_length("ends", node.input(2).elements(), sliced.size());
  Shape extents;
  Shape lowest_ends;
  Shape highest;
  Shape place_in_list(x.rank(), static_cast<int64_t>(sliced.size()));
  for (const SlicedAxis& along : sliced) {
    place_in_list[along.axis] = static_cast<int64_t>(extents.size());
    extents.push_back(along.extent);
    lowest_ends.push_back(along.lowest_end());
    highest.push_back(along.highest());
  }
  const Value zero = b.integers(Shape{0});
  const auto clamped = [&](const Value& given, const Value& lowest) {
    const Value bounds = b.reshape(b.cast(given, DataType::Int64), {-1});
    const Value is_negative = b.compare(ComparisonOperation::Less, bounds, zero);
    return b.min(b.max(b.select(is_negative, b.add(bounds, b.integers(extents)), bounds), lowest), b.integers(highest));
  };
  const Value starts = clamped(node.input(1), zero);
  const Value distances = b.sub(clamped(node.input(2), b.integers(lowest_ends)), starts);
  const SliceDescriptor slice = slice_of_distances(x, sliced, b.resolve_integers(distances));
  if (element_count(slice.shape) == 0) {
    return b.slice(x, slice);
  }
  return b.apply(slice, {x, b.gather(b.concat({starts, zero}, 0), b.integers(place_in_list), 0)});
}

Value import_slice(Builder& b, const OnnxNode& node) {
  if (node.has_input_in_place_of("starts", 1) && node.has_input_in_place_of("ends", 2) &&
      !node.stored_input(1).is_constant() && node.stored_input(1).elements() > 0) {
    return slice_from_run_time_starts(b, node);
  }
  const Value x = node.input(0);
  std::vector<int64_t> starts = node.integers_or_input("starts", 1);
  std::vector<int64_t> distances = node.integers_or_input("ends", 2);
  const PerAxis<SlicedAxis> sliced = sliced_axes(b, node, x, starts.size());
  check_list_length("ends", distances.size(), sliced.size());
  for (size_t i = 0; i < sliced.size(); ++i) {
    starts[i] = sliced[i].clamp(starts[i], 0);
    distances[i] = sliced[i].clamp(distances[i], sliced[i].lowest_end()) - starts[i];
  }
  SliceDescriptor slice = slice_of_distances(x, sliced, distances);
  for (size_t i = 0; i < sliced.size(); ++i) {
    slice.starts[sliced[i].axis] = slice.shape[sliced[i].axis] > 0 ? starts[i] : 0;
  }
  return b.slice(x, slice);
}

/// A crop of more than the whole axis goes on into the border that is added at the other end.
void crop_into_border(int64_t& width, int64_t& opposite_width, int64_t extent) {
  if (width < -extent && opposite_width > 0 && opposite_width + (width + extent) >= 0) {
    opposite_width += width + extent;
    width = -extent;
  }
}

Value import_pad(Builder& b, const OnnxNode& node) {
  using enum PadMode;
  const Value x = node.input(0);
  const std::vector<int64_t> pads = node.integers_or_input("pads", 1);
  const PerAxis<size_t> axes = listed_axes(node.integers_or_input("axes", 3), x.rank(), x.rank());
  check_list_length("pads", pads.size(), 2 * axes.size());
  PadDescriptor pad{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  pad.mode =
      node.choice<PadMode>("mode", {{"constant", Constant}, {"reflect", Reflect}, {"edge", Edge}, {"wrap", Wrap}});
  for (size_t i = 0; i < axes.size(); ++i) {
    pad.before[axes[i]] = pads[i];
    pad.after[axes[i]] = pads[axes.size() + i];
    if (pad.mode == Constant) {
      crop_into_border(pad.before[axes[i]], pad.after[axes[i]], x.shape()[axes[i]]);
      crop_into_border(pad.after[axes[i]], pad.before[axes[i]], x.shape()[axes[i]]);
    }
  }
  const bool has_value = node.has_input_in_place_of("value", 2) && node.stored_input(2).elements() > 0;
  return b.pad(x, pad, has_value ? node.scalar_input(2) : b.scalar_like(x, node.real("value", 0)));
}

Value import_center_crop_pad(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape extents(b.resolve_integers(node.input(1)));
  const PerAxis<size_t> axes = listed_axes(node.integers("axes"), x.rank(), x.rank());
  check_list_length("shape", extents.size(), axes.size());
  PadDescriptor pad{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = checked_add(extents[i], -x.shape()[axes[i]]);
    pad.before[axes[i]] = growth / 2;
    pad.after[axes[i]] = growth - growth / 2;
  }
  return b.pad(x, pad);
}

int64_t block_size(const OnnxNode& node) {
  const int64_t size = node.integer("blocksize");
  if (node.stored_input(0).rank() != 4 || size < 1) {
    invalid("{} must have 4 axes, and the block size {} must be positive", node.describe_input(0), size);
  }
  return size;
}

// These two work with channels last, where whole runs of channels move and the neighbouring layers already are.

Value import_depth_to_space(Builder& b, const OnnxNode& node) {
  const int64_t block = block_size(node);
  const Value x = b.channels_last(node.input(0));
  const auto [batch, height, width] = std::array{x.extent(0), x.extent(1), x.extent(2)};
  if (x.extent(3) % checked_mul(block, block) != 0) {
    invalid("the channels of {} must be a multiple of the block's {} x {}", node.describe_input(0), block, block);
  }
  const int64_t depth = x.extent(3) / (block * block);
  const Value spread = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
                           ? b.transpose(b.reshape(x, {batch, height, width, block, block, depth}), {0, 1, 3, 2, 4, 5})
                           : b.transpose(b.reshape(x, {batch, height, width, depth, block, block}), {0, 1, 4, 2, 5, 3});
  return b.channels_first(b.reshape(spread, {batch, height * block, width * block, depth}));
}

Value import_space_to_depth(Builder& b, const OnnxNode& node) {
  const int64_t block = block_size(node);
  const Value x = b.channels_last(node.input(0));
  if (x.extent(1) % block != 0 || x.extent(2) % block != 0) {
    invalid("the height and width of {} must be multiples of the block size {}", node.describe_input(0), block);
  }
  const auto [batch, height, width, depth] =
      std::array{x.extent(0), x.extent(1) / block, x.extent(2) / block, x.extent(3)};
  const Value split = b.reshape(x, {batch, height, block, width, block, depth});
  const Value blocks = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
                           ? b.transpose(split, {0, 1, 3, 2, 4, 5})
                           : b.transpose(split, {0, 1, 3, 5, 2, 4});
  return b.channels_first(b.reshape(blocks, {batch, height, width, extent_product(blocks.shape(), 3, 6)}));
}

constexpr Operator kMovementOperators[] = {
    {"CenterCropPad", import_center_crop_pad, {.inputs = 2, .attributes = "axes:ints", .elements = Elements::Moved}},
    {"Concat", import_concat, {.inputs = kAnyNumber, .attributes = "axis:int", .elements = Elements::Moved}},
    {"DepthToSpace",
     import_depth_to_space,
     {.attributes = "blocksize:int mode:string=DCR|CRD", .elements = Elements::Moved}},
    {"Expand", import_expand, {.inputs = 2, .elements = Elements::Moved}},
    {"Flatten", import_flatten, {.attributes = "axis:int", .elements = Elements::Moved}},
    {"Pad",
     import_pad,
     {.inputs = 4,
      .attributes = "mode:string=constant|reflect|edge|wrap pads:ints value:float",
      .elements = Elements::Moved}},
    {"Reshape", import_reshape, {.inputs = 2, .attributes = "allowzero:flag", .elements = Elements::Moved}},
    {"Slice",
     import_slice,
     {.inputs = 5, .attributes = "axes:ints ends:ints starts:ints", .elements = Elements::Moved}},
    {"SpaceToDepth",
     import_space_to_depth,
     {.attributes = "blocksize:int mode:string=DCR|CRD", .elements = Elements::Moved}},
    {"Split",
     import_split,
     {.inputs = 2,
      .outputs = kAnyNumber,
      .attributes = "axis:int num_outputs:int split:ints",
      .elements = Elements::Moved}},
    {"Squeeze", import_squeeze, {.inputs = 2, .attributes = "axes:ints", .elements = Elements::Moved}},
    {"Tile", import_tile, {.inputs = 2, .elements = Elements::Moved}},
    {"Transpose", import_transpose, {.attributes = "perm:ints", .elements = Elements::Moved}},
    {"Unsqueeze", import_unsqueeze, {.inputs = 2, .attributes = "axes:ints", .elements = Elements::Moved}},
};

}  // namespace

std::span<const Operator> movement_operators() {
  return kMovementOperators;
}

}  // namespace tercel::onnx
