#include "mutators/reshape_commutation.h"

#include <algorithm>
#include <vector>

#include "graph/axes.h"

namespace tercel {
namespace {

/// Axes before and after a reshape that hold the same elements.
struct Group {
  PerAxis<int64_t> source_axes;
  PerAxis<int64_t> new_axes;
  size_t position = kMaxRank;  // Of its outermost axis in the source, not counting those of extent 1.
};

/// The smallest such groups. An axis of extent 1 joins the group before it.
std::vector<Group> find_groups(const Shape& source, const PermutationVector& p, const Shape& shape) {
  const Shape transposed = p.apply(source);
  std::vector<Group> groups(1);
  groups[0].position = 0;  // Leading axes of extent 1 stay in front, as a batch axis should.
  size_t from = 0;
  size_t to = 0;
  for (int64_t taken = 1, given = 1; from < transposed.size() || to < shape.size();) {
    const bool unit_from = from < transposed.size() && transposed[from] == 1;
    const bool unit_to = to < shape.size() && shape[to] == 1;
    if (taken == given && !unit_from && !unit_to) {
      groups.emplace_back();
    }
    Group& group = groups.back();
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
  std::vector<Group> groups = find_groups(source, p, shape);
  std::ranges::stable_sort(groups, {}, &Group::position);
  PerAxis<int64_t> source_order;
  PerAxis<int64_t> new_order;
  for (const Group& group : groups) {
    std::ranges::copy(group.source_axes, std::back_inserter(source_order));
    std::ranges::copy(group.new_axes, std::back_inserter(new_order));
  }
  const PermutationVector before{std::span<const int64_t>(source_order)};
  const PermutationVector grouped{std::span<const int64_t>(new_order)};
  return {before, grouped.apply(shape), grouped.inverse(), keeps_element_order(before, source)};
}

}  // namespace tercel
