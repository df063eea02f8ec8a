#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kTransposeTile = 32;
constexpr int kCopiedBytes = 16;

// With fewer rows or columns a tile is nearly empty, and a plain copy already uses every byte of the lines that it
// touches.
constexpr int64_t kLeastTiled = 4;

void copy_to_output(Recipe& recipe, const Operand& x, const Strides& strides) {
  const Operand& y = recipe.output();
  add_copy(recipe, y.shape(), y, y.strides(), x, strides);
}

}  // namespace

void add_copy(Recipe& recipe, const Shape& shape, const Operand& y, const Strides& y_strides, const Operand& x,
              const Strides& x_strides) {
  recipe.method = "copy";
  PerAxis<WalkAxis> axes = joined_axes(shape, {y_strides, x_strides});
  auto* across = std::ranges::find_if(axes, [](const WalkAxis& axis) { return axis.strides[1] == 1; });
  if (across == axes.end() || across == axes.begin() || axes[0].strides[0] != 1 ||
      std::min(axes[0].extent, across->extent) < kLeastTiled) {
    // Where the source is strided, neighbouring work items should write neighbouring elements.
    const Walk walk = walk_over(axes, across == axes.begin() ? kCopiedBytes / y.element_size() : 1);
    recipe.launch({"movement.cl"}, "copy", items_of(walk), y, x, walk, y.element_size());
    return;
  }
  const WalkAxis rows = axes[0];
  const WalkAxis columns = *across;
  const auto by_tiles = [](const WalkAxis& axis, size_t position_operand) {
    WalkAxis tiles{ceil_div(axis.extent, kTransposeTile), {}};
    if (tiles.extent > 1) {
      tiles.strides = {axis.strides[0] * kTransposeTile, axis.strides[1] * kTransposeTile};
      tiles.strides[position_operand] = kTransposeTile;
    }
    return tiles;
  };
  *across = by_tiles(columns, 2);
  axes[0] = by_tiles(rows, 3);
  const Walk walk = walk_over(axes);
  const int group_size = recipe.device.group_size();
  recipe.launch({"movement.cl"}, "transpose", {items_of(walk).items * group_size, group_size}, y, x, walk,
                y.element_size(), narrow(columns.extent), narrow(rows.extent), narrow(rows.strides[1]),
                narrow(columns.strides[0]));
}

template <>
void describe(Recipe& recipe, const CopyDescriptor& /*copy*/) {
  copy_to_output(recipe, recipe.input(), recipe.input().strides());
}

template <>
void describe(Recipe& recipe, const ReshapeDescriptor& /*reshape*/) {
  recipe.takes_gaps = false;
  add_copy(recipe, {recipe.output().info.elements()}, recipe.output(), {1}, recipe.input(), {1});
}

template <>
void describe(Recipe& recipe, const TransposeDescriptor& transpose) {
  copy_to_output(recipe, recipe.input(), transpose.dim_mappings.apply(recipe.input().strides()));
  recipe.method = "tiled";
}

template <>
void describe(Recipe& recipe, const SliceDescriptor& slice) {
  const Operand x = recipe.input();
  Strides steps = x.strides();
  int64_t first = 0;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    first += recipe.input(1) ? 0 : slice.starts[axis] * steps[axis];
    steps[axis] =
        checked_mul(steps[axis], slice.shape[axis] > 1 ? slice.steps[axis] : 0);  // An unused step may be of any size.
  }
  if (recipe.input(1)) {
    add_moving_slice(recipe, slice, steps);
  } else {
    copy_to_output(recipe, x.from(first), steps);
  }
}

template <>
void describe(Recipe& recipe, const BroadcastDescriptor& /*broadcast*/) {
  copy_to_output(recipe, recipe.input(), broadcast_strides(recipe.input()));
}

template <>
void describe(Recipe& recipe, const SplitDescriptor& split) {
  Operand x = recipe.input();
  for (const Operand& part : recipe.outputs) {
    add_copy(recipe, part.shape(), part, part.strides(), x, x.strides());
    x = x.from(part.shape()[split.axis] * x.strides()[split.axis]);
  }
}

template <>
void describe(Recipe& recipe, const ConcatDescriptor& concat) {
  Operand y = recipe.output();
  for (const Operand& part : recipe.inputs) {
    add_copy(recipe, part.shape(), y, y.strides(), part, part.strides());
    y = y.from(part.shape()[concat.axis] * y.strides()[concat.axis]);
  }
}

}  // namespace tercel::opencl
