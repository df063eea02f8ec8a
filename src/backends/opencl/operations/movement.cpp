#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kTransposeTile = 32;
constexpr int kCopiedBytes = 16;

void copy_to_output(LaunchPlan& plan, const Operand& x, const Strides& strides) {
  const Operand& y = plan.output();
  add_copy(plan, y.shape(), y, y.strides(), x, strides);
}

}  // namespace

void add_copy(LaunchPlan& plan, const Shape& shape, const Operand& y, const Strides& y_strides, const Operand& x,
              const Strides& x_strides) {
  plan.method = Method::Copy;
  PerAxis<IndexerAxis> axes = coalesce_axes(shape, {y_strides, x_strides});
  auto* across = std::ranges::find_if(axes, [](const IndexerAxis& axis) { return axis.strides[1] == 1; });
  if (across == axes.end() || across == axes.begin() || axes[0].strides[0] != 1 ||
      !cost::prefers_tiled_transpose(plan.device, axes[0].extent, across->extent)) {
    // Where the source is strided, neighbouring work items should write neighbouring elements.
    const Indexer indexer = make_indexer(axes, across == axes.begin() ? kCopiedBytes / y.element_size() : 1);
    plan.launch({"movement.cl"}, "copy", items_of(indexer), y, x, indexer, y.element_size());
    return;
  }
  const IndexerAxis rows = axes[0];
  const IndexerAxis columns = *across;
  const auto by_tiles = [](const IndexerAxis& axis, size_t position_operand) {
    IndexerAxis tiles{ceil_div(axis.extent, kTransposeTile), {}};
    if (tiles.extent > 1) {
      tiles.strides = {axis.strides[0] * kTransposeTile, axis.strides[1] * kTransposeTile};
      tiles.strides[position_operand] = kTransposeTile;
    }
    return tiles;
  };
  *across = by_tiles(columns, 2);
  axes[0] = by_tiles(rows, 3);
  const Indexer indexer = make_indexer(axes);
  const int group_size = cost::cooperative_group_size(plan.device);
  plan.launch({"movement.cl"}, "transpose", {items_of(indexer).items * group_size, group_size}, y, x, indexer,
              y.element_size(), narrow(columns.extent), narrow(rows.extent), narrow(rows.strides[1]),
              narrow(columns.strides[0]));
}

template <>
void describe(LaunchPlan& plan, const CopyDescriptor& /*copy*/) {
  copy_to_output(plan, plan.input(), plan.input().strides());
}

template <>
void describe(LaunchPlan& plan, const ReshapeDescriptor& /*reshape*/) {
  plan.allows_row_strides = false;
  add_copy(plan, {plan.output().info.elements()}, plan.output(), {1}, plan.input(), {1});
}

template <>
void describe(LaunchPlan& plan, const TransposeDescriptor& transpose) {
  copy_to_output(plan, plan.input(), transpose.dim_mappings.apply(plan.input().strides()));
  plan.method = Method::TiledTranspose;
}

template <>
void describe(LaunchPlan& plan, const SliceDescriptor& slice) {
  const Operand x = plan.input();
  Strides steps = x.strides();
  int64_t first = 0;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    first += plan.input(1) ? 0 : slice.starts[axis] * steps[axis];
    steps[axis] =
        checked_mul(steps[axis], slice.shape[axis] > 1 ? slice.steps[axis] : 0);  // An unused step may be of any size.
  }
  if (plan.input(1)) {
    add_dynamic_slice(plan, slice, steps);
  } else {
    copy_to_output(plan, x.from(first), steps);
  }
}

template <>
void describe(LaunchPlan& plan, const BroadcastDescriptor& /*broadcast*/) {
  copy_to_output(plan, plan.input(), broadcast_strides(plan.input()));
}

template <>
void describe(LaunchPlan& plan, const SplitDescriptor& split) {
  Operand x = plan.input();
  for (const Operand& part : plan.outputs) {
    add_copy(plan, part.shape(), part, part.strides(), x, x.strides());
    x = x.from(part.shape()[split.axis] * x.strides()[split.axis]);
  }
}

template <>
void describe(LaunchPlan& plan, const ConcatDescriptor& concat) {
  Operand y = plan.output();
  for (const Operand& part : plan.inputs) {
    add_copy(plan, part.shape(), y, y.strides(), part, part.strides());
    y = y.from(part.shape()[concat.axis] * y.strides()[concat.axis]);
  }
}

}  // namespace tercel::opencl
