#include "mutators/strided_view.h"

#include <algorithm>
#include <numeric>

#include "mutators/matching.h"

namespace tercel {
namespace {

bool only_picks_elements(const Graph& graph, const Node& node) {
  if (const auto* gather = node.as<GatherDescriptor>()) {
    return gather->batch_dims == 0 && graph.constant(node.inputs[1]) && graph.info(node.inputs[1]).elements() == 1;
  }
  return node.descriptor.properties().strided_view && node.inputs.size() == 1;
}

}  // namespace

StridedView::StridedView(const Graph& graph, ValueId value) : source_(value), shape_(graph.info(value).shape) {
  const Strides strides = dense_strides(shape_);
  runs_.reserve(kMaxRank);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 1) {
      runs_.push_back({axis, shape_[axis], strides[axis]});
    }
  }
}

StridedView StridedView::traced(const Graph& graph, ValueId value, bool through_factors, int depth) {
  const Node* node = depth > 0 ? graph.producer(value) : nullptr;
  if (const auto product = through_factors ? with_factor(graph, node) : std::nullopt) {
    StridedView view = traced(graph, product->value, through_factors, depth - 1);
    view.factor_ *= product->scalar;
    return view;
  }
  if (node != nullptr && only_picks_elements(graph, *node)) {
    StridedView view = traced(graph, node->inputs[0], through_factors, depth - 1);
    if (view.follow(graph, *node, value)) {
      return view;
    }
  }
  return {graph, value};
}

bool StridedView::follow(const Graph& graph, const Node& node, ValueId output) {
  const Shape& shape = graph.info(output).shape;
  if (const auto* order = node.as<TransposeDescriptor>()) {
    transpose(order->dim_mappings);
  } else if (node.as<BroadcastDescriptor>()) {
    broadcast(shape);
  } else if (const auto* split = node.as<SplitDescriptor>()) {
    const auto part = split->sizes.begin() + (std::ranges::find(node.outputs, output) - node.outputs.begin());
    return narrow(split->axis, std::accumulate(split->sizes.begin(), part, int64_t{0}), *part);
  } else if (const auto* slice = node.as<SliceDescriptor>()) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (slice->steps[axis] != 1 || !narrow(axis, slice->starts[axis], shape[axis])) {
        return false;
      }
    }
  } else if (const auto* gather = node.as<GatherDescriptor>()) {
    const int64_t index = read_constant<int64_t>(graph, node.inputs[1])[0];
    return index >= 0 && index < shape_[gather->axis] && narrow(gather->axis, index, 1) && reshape(shape);
  } else {
    return reshape(shape);
  }
  return true;
}

std::span<const StridedView::Run> StridedView::runs(size_t axis) const {
  return std::ranges::equal_range(runs_, axis, {}, &Run::axis);
}

bool StridedView::reshape(const Shape& shape) {
  if (shape == shape_) {
    return true;
  }
  std::vector<Run> joined;
  joined.reserve(kMaxRank);
  for (const Run& run : runs_) {
    if (!joined.empty() && joined.back().stride == run.stride * run.extent) {
      joined.back() = {0, joined.back().extent * run.extent, run.stride};
    } else {
      joined.push_back(run);
    }
  }
  runs_.clear();
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      Run& rest = joined.back();
      const int64_t taken = std::min(needed, rest.extent);
      if (std::max(needed, rest.extent) % taken != 0) {
        return false;
      }
      runs_.push_back({axis, taken, rest.stride});
      needed /= taken;
      rest = {0, rest.extent / taken, rest.stride * taken};
      if (rest.extent == 1) {
        joined.pop_back();
      }
    }
  }
  std::ranges::reverse(runs_);
  shape_ = shape;
  return true;
}

void StridedView::transpose(const PermutationVector& permutation) {
  const PermutationVector new_axes = permutation.inverse();
  for (Run& run : runs_) {
    run.axis = new_axes[run.axis];
  }
  shape_ = permutation.apply(shape_);
  sort_runs();
}

void StridedView::broadcast(const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != shape_[axis]) {
      runs_.push_back({axis, shape[axis], 0});
    }
  }
  shape_ = shape;
  sort_runs();
}

bool StridedView::narrow(size_t axis, int64_t start, int64_t extent) {
  if (extent == shape_[axis]) {
    return true;
  }
  if (runs(axis).size() != 1) {
    return false;
  }
  const auto run = std::ranges::find(runs_, axis, &Run::axis);
  offset_ += start * run->stride;
  shape_[axis] = run->extent = extent;
  if (extent == 1) {
    runs_.erase(run);
  }
  return true;
}

void StridedView::sort_runs() {
  // By insertion, which keeps an axis's runs in order and allocates nothing.
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    std::rotate(std::ranges::upper_bound(runs_.begin(), run, run->axis, {}, &Run::axis), run, run + 1);
  }
}

}  // namespace tercel
