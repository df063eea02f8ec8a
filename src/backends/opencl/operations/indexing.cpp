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
void add_gather(LaunchPlan& plan, const Strides& x_strides, const Strides& index_strides, const IndexedAxes& indexed,
                const Operand& fault) {
  const Operand& y = plan.output();
  const Indexer indexer = make_indexer(y.shape(), {y.strides(), x_strides, index_strides});
  plan.method = Method::Gather;
  plan.launch({"indexing.cl"}, "gather", items_of(indexer), y, plan.input(), plan.input(kIndicesInput), fault, indexer,
              indexed, y.element_size());
}

/// Each output element has `count` indices, for the input's axes from `first` on. One out of range is reported.
void add_checked_gather(LaunchPlan& plan, const Strides& x_strides, const Strides& index_strides, size_t first,
                        size_t count) {
  const Operand x = plan.input();
  IndexedAxes indexed{.count = static_cast<int>(count)};
  for (size_t i = 0; i < count; ++i) {
    const int extent = narrow(x.shape()[first + i]);
    indexed.axes[i] = {-extent, extent - 1, extent, narrow(x.strides()[first + i])};
  }
  add_gather(plan, x_strides, index_strides, indexed, plan.fault([first, shape = x.shape()](int i, int64_t index) {
    return index_out_of_range(index, first + i, shape[first + i]);
  }));
}

/// The output's axes are the input's before `first`, then the indices' from `batch_dims` to `index_end`, then the
/// input's after the `count` that are indexed.
void gather_slices(LaunchPlan& plan, size_t first, size_t count, size_t batch_dims, size_t index_end) {
  const Strides x = plan.input().strides();
  const Strides indices = plan.input(kIndicesInput).strides();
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
  add_checked_gather(plan, x_strides, index_strides, first, count);
}

}  // namespace

void add_dynamic_slice(LaunchPlan& plan, const SliceDescriptor& slice, const Strides& steps) {
  const Operand x = plan.input();
  IndexedAxes indexed{.count = static_cast<int>(x.info.rank())};
  for (size_t axis = 0; axis < x.info.rank(); ++axis) {
    const int64_t reach = checked_mul(slice.shape[axis] - 1, slice.steps[axis]);
    indexed.axes[axis] = {narrow(std::max<int64_t>(-reach, 0)),
                          narrow(x.shape()[axis] - 1 - std::max<int64_t>(reach, 0)), 0, narrow(x.strides()[axis])};
  }
  add_gather(plan, steps, Strides(steps.size(), 0), indexed, plan.fault([shape = x.shape()](int axis, int64_t start) {
    return text("a slice from {} leaves axis {}, whose extent is {}", start, axis, shape[axis]);
  }));
}

void add_remap(LaunchPlan& plan, const std::vector<std::vector<int64_t>>& sources, const Operand& fill) {
  const Operand& y = plan.output();
  PerAxis<IndexerAxis> axes;
  std::vector<int> offsets;
  for (size_t axis = sources.size(); axis-- > 0;) {
    const int64_t stride = plan.input().strides()[axis];
    axes.push_back({y.shape()[axis], {y.strides()[axis]}});
    for (const int64_t source : sources[axis]) {
      offsets.push_back(source < 0 ? -1 : narrow(source * stride));
    }
  }
  offsets.push_back(0);  // For the one position that an indexer gives a scalar.
  const Indexer indexer = make_indexer(axes);
  plan.method = Method::Remap;
  plan.launch({"indexing.cl"}, "remap", items_of(indexer), y, plan.input(), fill, plan.table(offsets), indexer,
              y.element_size());
}

template <>
void describe(LaunchPlan& plan, const PadDescriptor& pad) {
  const Shape shape = plan.input().shape();
  std::vector<std::vector<int64_t>> sources(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t position = -pad.before[axis]; position < shape[axis] + pad.after[axis]; ++position) {
      sources[axis].push_back(position >= 0 && position < shape[axis] ? position
                              : pad.mode == PadMode::Constant         ? -1
                                                                      : border_source(pad.mode, position, shape[axis]));
    }
  }
  add_remap(plan, sources, plan.input(1));
}

template <>
void describe(LaunchPlan& plan, const GatherDescriptor& gather) {
  gather_slices(plan, gather.axis, 1, gather.batch_dims, plan.input(kIndicesInput).info.rank());
}

template <>
void describe(LaunchPlan& plan, const GatherElementsDescriptor& gather) {
  Strides x_strides = plan.input().strides();
  x_strides[gather.axis] = 0;
  add_checked_gather(plan, x_strides, plan.input(kIndicesInput).strides(), gather.axis, 1);
}

template <>
void describe(LaunchPlan& plan, const GatherNdDescriptor& gather) {
  const TensorInfo indices = plan.input(kIndicesInput).info;
  gather_slices(plan, gather.batch_dims, indices.channels(), gather.batch_dims, indices.rank() - 1);
}

}  // namespace tercel::opencl
