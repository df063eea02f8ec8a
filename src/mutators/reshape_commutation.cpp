#include "mutators/reshape_commutation.h"

#include <algorithm>
#include <vector>

#include "graph/axes.h"

namespace tercel {
namespace {

/// Neighbouring axes before a reshape, and those after it that hold the same elements, as [H, W] and [H * W] do.
struct AxisGroup {
  PerAxis<int64_t> source_axes;
  PerAxis<int64_t> new_axes;
  size_t position = kMaxRank;  // Of its outermost axis in the source, not counting those of extent 1.
};

/// The smallest such groups. An axis of extent 1 joins the group before it.
std::vector<AxisGroup> find_groups(const Shape& source, const PermutationVector& p, const Shape& shape) {
  const Shape transposed = p.apply(source);
  std::vector<AxisGroup> groups(1);
  groups[0].position = 0;  // Leading axes of extent 1 stay in front, as a batch axis should.
  size_t from = 0;
  size_t to = 0;
  for (int64_t taken = 1, given = 1; from < transposed.size() || to < shape.size();) {
    const bool unit_from = from < transposed.size() && transposed[from] == 1;
    const bool unit_to = to < shape.size() && shape[to] == 1;
    if (taken == given && !unit_from && !unit_to) {
      groups.emplace_back();
    }
    AxisGroup& group = groups.back();
    if (unit_from || (!unit_to && taken <= given)) {
      group.source_axes.push_back(static_cast<int64_t>(p[from]));
      group.position = unit_from ? group.position : std::min(group.position, p[from]);
      taken *= transposed[from++];
    } else {
      group.new_axes.push_back(static_cast<int64_t>(to));
      given *= shape[to++];
    }
  }
  return groups;
}

}  // namespace

ReshapeCommutation commute_with_reshape(const Shape& source, const PermutationVector& p, const Shape& shape) {
  std::vector<AxisGroup> groups = find_groups(source, p, shape);
  std::ranges::stable_sort(groups, {}, &AxisGroup::position);
  PerAxis<int64_t> source_order;
  PerAxis<int64_t> new_order;
  for (const AxisGroup& group : groups) {
    std::ranges::copy(group.source_axes, std::back_inserter(source_order));
    std::ranges::copy(group.new_axes, std::back_inserter(new_order));
  }
  const PermutationVector before{std::span<const int64_t>(source_order)};
  const PermutationVector grouped{std::span<const int64_t>(new_order)};
  return {before, grouped.apply(shape), grouped.inverse(), keeps_element_order(before, source)};
}

}  // namespace tercel
