#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/definitions/indices.h"
#include "graph/definitions/pad_border.h"

namespace tercel::opencl {
namespace {

constexpr size_t kIndicesInput = 1;

/// `x_strides` and `index_strides` are along the output's axes.
void add_gather(Recipe& recipe, const Strides& x_strides, const Strides& index_strides, const Picks& picks,
                const Operand& fault) {
  const Operand& y = recipe.output();
  const Walk walk = walk_over(y.shape(), {y.strides(), x_strides, index_strides});
  recipe.method = "gather";
  recipe.launch({"indexing.cl"}, "gather", items_of(walk), y, recipe.input(), recipe.input(kIndicesInput), fault, walk,
                picks, y.element_size());
}

/// Each element has `count` indices, for the input's axes from `first` on.
void add_picks(Recipe& recipe, const Strides& x_strides, const Strides& index_strides, size_t first, size_t count) {
  const Operand x = recipe.input();
  Picks picks{.count = static_cast<int>(count)};
  for (size_t i = 0; i < count; ++i) {
    const int extent = narrow(x.shape()[first + i]);
    picks.axes[i] = {-extent, extent - 1, extent, narrow(x.strides()[first + i])};
  }
  add_gather(recipe, x_strides, index_strides, picks, recipe.fault([first, shape = x.shape()](int i, int64_t index) {
    return index_out_of_range(index, first + i, shape[first + i]);
  }));
}

/// The output's axes are the input's before `first`, then the indices' from `batch_dims` to `index_end`, then the
/// input's after the `count` that are picked.
void gather_blocks(Recipe& recipe, size_t first, size_t count, size_t batch_dims, size_t index_end) {
  const Strides x = recipe.input().strides();
  const Strides indices = recipe.input(kIndicesInput).strides();
  Strides x_strides;
  Strides index_strides;
  const auto add_axis = [&](int64_t x_stride, int64_t index_stride) {
    x_strides.push_back(x_stride);
    index_strides.push_back(index_stride);
  };
  for (size_t axis = 0; axis < first; ++axis) {
    add_axis(x[axis], axis < batch_dims ? indices[axis] : 0);
  }
  for (size_t axis = batch_dims; axis < index_end; ++axis) {
    add_axis(0, indices[axis]);
  }
  for (size_t axis = first + count; axis < x.size(); ++axis) {
    add_axis(x[axis], 0);
  }
  add_picks(recipe, x_strides, index_strides, first, count);
}

}  // namespace

void add_moving_slice(Recipe& recipe, const SliceDescriptor& slice, const Strides& steps) {
  const Operand x = recipe.input();
  Picks picks{.count = static_cast<int>(x.info.rank())};
  for (size_t axis = 0; axis < x.info.rank(); ++axis) {
    const int64_t reach = checked_mul(slice.shape[axis] - 1, slice.steps[axis]);
    picks.axes[axis] = {narrow(std::max<int64_t>(-reach, 0)), narrow(x.shape()[axis] - 1 - std::max<int64_t>(reach, 0)),
                        0, narrow(x.strides()[axis])};
  }
  add_gather(recipe, steps, Strides(steps.size(), 0), picks, recipe.fault([shape = x.shape()](int axis, int64_t start) {
    return text("a slice from {} leaves axis {}, whose extent is {}", start, axis, shape[axis]);
  }));
}

void add_remap(Recipe& recipe, const std::vector<std::vector<int64_t>>& sources, const Operand& fill) {
  const Operand& y = recipe.output();
  PerAxis<WalkAxis> axes;
  std::vector<int> offsets;
  for (size_t axis = sources.size(); axis-- > 0;) {
    const int64_t stride = recipe.input().strides()[axis];
    axes.push_back({y.shape()[axis], {y.strides()[axis]}});
    for (const int64_t source : sources[axis]) {
      offsets.push_back(source < 0 ? -1 : narrow(source * stride));
    }
  }
  offsets.push_back(0);  // For the one position that a walk gives a scalar.
  const Walk walk = walk_over(axes);
  recipe.method = "remap";
  recipe.launch({"indexing.cl"}, "remap", items_of(walk), y, recipe.input(), fill, recipe.table(offsets), walk,
                y.element_size());
}

template <>
void describe(Recipe& recipe, const PadDescriptor& pad) {
  const Shape shape = recipe.input().shape();
  std::vector<std::vector<int64_t>> sources(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t position = -pad.before[axis]; position < shape[axis] + pad.after[axis]; ++position) {
      sources[axis].push_back(position >= 0 && position < shape[axis] ? position
                              : pad.mode == PadMode::Constant         ? -1
                                                                      : border_source(pad.mode, position, shape[axis]));
    }
  }
  add_remap(recipe, sources, recipe.input(1));
}

template <>
void describe(Recipe& recipe, const GatherDescriptor& gather) {
  gather_blocks(recipe, gather.axis, 1, gather.batch_dims, recipe.input(kIndicesInput).info.rank());
}

template <>
void describe(Recipe& recipe, const GatherElementsDescriptor& gather) {
  Strides x_strides = recipe.input().strides();
  x_strides[gather.axis] = 0;
  add_picks(recipe, x_strides, recipe.input(kIndicesInput).strides(), gather.axis, 1);
}

template <>
void describe(Recipe& recipe, const GatherNdDescriptor& gather) {
  const TensorInfo indices = recipe.input(kIndicesInput).info;
  gather_blocks(recipe, gather.batch_dims, indices.channels(), gather.batch_dims, indices.rank() - 1);
}

}  // namespace tercel::opencl
