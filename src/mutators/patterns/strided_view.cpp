#include "mutators/patterns/strided_view.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "mutators/matching.h"
#include "mutators/patterns/pattern.h"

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
  sub_axes_.reserve(kMaxRank);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 1) {
      sub_axes_.push_back({axis, shape_[axis], strides[axis]});
    }
  }
}

StridedView StridedView::traced(const Graph& graph, ValueId value, bool through_factors, int depth) {
  static constexpr pattern::Variable x;
  static constexpr pattern::Scalar multiplier;
  static constexpr pattern::Pattern kScaled = x * multiplier;
  const Node* node = depth > 0 ? graph.producer(value) : nullptr;
  const bool may_scale = through_factors && node != nullptr && is_product_or_quotient(*node);
  if (const auto match = may_scale ? kScaled.match(graph, *node) : std::nullopt) {
    StridedView view = traced(graph, (*match)[x], through_factors, depth - 1);
    view.factor_ *= (*match)[multiplier];
    return is_moderate(view.factor_) ? view : StridedView(graph, value);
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

std::span<const StridedView::SubAxis> StridedView::sub_axes(size_t axis) const {
  return std::ranges::equal_range(sub_axes_, axis, {}, &SubAxis::axis);
}

std::vector<StridedView::SubAxis> StridedView::joined_sub_axes() const {
  std::vector<SubAxis> joined;
  joined.reserve(kMaxRank);
  for (const SubAxis& sub_axis : sub_axes_) {
    if (!joined.empty() && joined.back().stride == sub_axis.stride * sub_axis.extent) {
      joined.back() = {0, joined.back().extent * sub_axis.extent, sub_axis.stride};
    } else {
      joined.push_back(sub_axis);
    }
  }
  return joined;
}

bool StridedView::reshape(const Shape& shape) {
  if (shape == shape_) {
    return true;
  }
  std::vector<SubAxis> joined = joined_sub_axes();
  sub_axes_.clear();
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      SubAxis& rest = joined.back();
      const int64_t taken = std::min(needed, rest.extent);
      if (std::max(needed, rest.extent) % taken != 0) {
        return false;
      }
      sub_axes_.push_back({axis, taken, rest.stride});
      needed /= taken;
      rest = {0, rest.extent / taken, rest.stride * taken};
      if (rest.extent == 1) {
        joined.pop_back();
      }
    }
  }
  std::ranges::reverse(sub_axes_);
  shape_ = shape;
  return true;
}

void StridedView::transpose(const PermutationVector& permutation) {
  const PermutationVector new_axes = permutation.inverse();
  for (SubAxis& sub_axis : sub_axes_) {
    sub_axis.axis = new_axes[sub_axis.axis];
  }
  shape_ = permutation.apply(shape_);
  sort_sub_axes();
}

void StridedView::broadcast(const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != shape_[axis]) {
      sub_axes_.push_back({axis, shape[axis], 0});
    }
  }
  shape_ = shape;
  sort_sub_axes();
}

// The layout counts elements in this view's row-major order. Such a count is a number in a mixed radix, with one digit
// for each sub-axis of the flattened view. Each of the layout's axes steps one digit, or several in turn. As long as no
// digit can carry into the next, the place in the source is linear in each axis, and so has strides.
bool StridedView::select_heads(const HeadLayout& layout, const Shape& shape) {
  if (shape[1] % layout.sharing_heads != 0) {
    return false;
  }
  std::vector<SubAxis> digits = joined_sub_axes();
  sub_axes_.clear();
  std::ranges::reverse(digits);
  std::vector<int64_t> room;  // By how much each digit can still grow.
  room.reserve(digits.size());
  int64_t start = layout.offset;
  for (const SubAxis& digit : digits) {
    offset_ += start % digit.extent * digit.stride;
    room.push_back(digit.extent - 1 - start % digit.extent);
    start /= digit.extent;
  }
  // Innermost first, so `sub_axes_` is built backwards.
  const auto add_sub_axis = [&](size_t axis, int64_t extent, int64_t stride) {
    if (!sub_axes_.empty() && sub_axes_.back().axis == axis &&
        stride == sub_axes_.back().stride * sub_axes_.back().extent) {
      sub_axes_.back().extent *= extent;
    } else if (extent > 1) {
      sub_axes_.push_back({axis, extent, stride});
    }
  };
  const auto select = [&](size_t axis, int64_t extent, int64_t step) {
    if (step == 0) {
      add_sub_axis(axis, std::exchange(extent, 1), 0);
    }
    for (size_t at = 0; at < digits.size() && extent > 1; ++at) {
      if (step % digits[at].extent == 0) {
        step /= digits[at].extent;
        continue;
      }
      // Either the rest of the axis stays within this digit, or it goes through the digit a whole number of times.
      const bool stays = step * (extent - 1) < digits[at].extent;
      const int64_t taken = stays ? extent : digits[at].extent / step;
      if ((!stays && (digits[at].extent % step != 0 || extent % taken != 0)) || step * (taken - 1) > room[at]) {
        return false;
      }
      room[at] -= step * (taken - 1);
      add_sub_axis(axis, taken, step * digits[at].stride);
      extent /= taken;
      step = 1;
    }
    return extent == 1;
  };
  const bool fits =
      select(3, shape[3], 1) && select(2, shape[2], layout.row_stride) && select(1, layout.sharing_heads, 0) &&
      select(1, shape[1] / layout.sharing_heads, layout.head_stride) && select(0, shape[0], layout.batch_stride);
  std::ranges::reverse(sub_axes_);
  shape_ = shape;
  return fits;
}

std::optional<HeadLayout> StridedView::head_layout() const {
  const auto stride = [&](size_t axis) { return sub_axes(axis).empty() ? 0 : sub_axes(axis).front().stride; };
  const std::span<const SubAxis> heads = sub_axes(1);
  const bool shares = heads.size() == 2 && heads.back().stride == 0;
  if (sub_axes(0).size() > 1 || (heads.size() > 1 && !shares) || sub_axes(2).size() > 1 || sub_axes(3).size() > 1 ||
      (shape_[3] > 1 && stride(3) != 1)) {
    return std::nullopt;
  }
  return HeadLayout{offset_, stride(0), stride(1), stride(2), shares ? heads.back().extent : 1};
}

bool StridedView::narrow(size_t axis, int64_t start, int64_t extent) {
  if (extent == shape_[axis]) {
    return true;
  }
  if (sub_axes(axis).size() != 1) {
    return false;
  }
  const auto sub_axis = std::ranges::find(sub_axes_, axis, &SubAxis::axis);
  offset_ += start * sub_axis->stride;
  shape_[axis] = sub_axis->extent = extent;
  if (extent == 1) {
    sub_axes_.erase(sub_axis);
  }
  return true;
}

void StridedView::sort_sub_axes() {
  // By insertion, which keeps an axis's sub-axes in order and allocates nothing.
  for (auto sub_axis = sub_axes_.begin(); sub_axis != sub_axes_.end(); ++sub_axis) {
    std::rotate(std::ranges::upper_bound(sub_axes_.begin(), sub_axis, sub_axis->axis, {}, &SubAxis::axis), sub_axis,
                sub_axis + 1);
  }
}

}  // namespace tercel
