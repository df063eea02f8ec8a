#include "graph/definitions/forest.h"

#include <algorithm>
#include <utility>

#include "core/cancellation.h"
#include "core/errors.h"
#include "core/limits.h"

namespace tercel {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr double kBelowAll = std::numeric_limits<double>::quiet_NaN();  // No number is at most this.

uint32_t checked_forest_index(size_t index) {
  if (index >= std::numeric_limits<int32_t>::max()) {
    unsupported("the trees have more than {} nodes or weights, which is the limit", index);
  }
  return static_cast<uint32_t>(index);
}

}  // namespace

ForestBuilder::ForestBuilder(DataType type, int64_t targets, ForestAggregate aggregate)
    : forest_{.type = type, .aggregate = aggregate, .targets = targets} {
  if (targets < 1 || targets > kMaxForestTargets) {
    invalid("the trees have {} targets, but must have from 1 to the limit of {}", targets, kMaxForestTargets);
  }
}

ForestBuilder::Subtree ForestBuilder::leaf(std::span<const std::pair<int64_t, double>> targets_and_weights) {
  const uint32_t first = checked_forest_index(forest_.weights.size());
  for (const auto& [target, weight] : targets_and_weights) {
    if (target < 0 || target >= forest_.targets) {
      invalid("a leaf has a weight for target {}, but there are {}", target, forest_.targets);
    }
    // Most of a classifier's leaves are pure, and list a zero for every other class.
    if (weight != 0 || forest_.aggregate != ForestAggregate::Sum) {
      forest_.weights.push_back({weight, static_cast<uint32_t>(target), false});
    }
  }
  if (forest_.weights.size() == first) {
    forest_.weights.push_back({0, static_cast<uint32_t>(forest_.targets), false});
  }
  forest_.weights.back().is_last = true;
  return {{.threshold = kBelowAll, .flip = first}};
}

/// The largest number of the forest's type that is at most `x`, which compares with all of that type as `x` does.
double ForestBuilder::rounded_down(double x) const {
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (forest_.type == DataType::Float64 || !std::isfinite(x)) {
    return x;
  }
  const double nearest = static_cast<float>(std::clamp(x, -kLargest, kLargest));
  return nearest <= x ? nearest : number_before(nearest);
}

/// For a number of the forest's type.
double ForestBuilder::number_before(double x) const {
  return x == -kUnbounded                    ? kBelowAll
         : forest_.type == DataType::Float64 ? std::nextafter(x, -kUnbounded)
                                             : std::nextafter(static_cast<float>(x), -HUGE_VALF);
}

ForestBuilder::Subtree ForestBuilder::at_most(int64_t feature, double threshold, const Ways& ways) {
  if (feature < 0 || feature >= std::numeric_limits<int32_t>::max()) {
    invalid("a node tests feature {}, which no input has", feature);
  }
  forest_.features = std::max(forest_.features, feature + 1);
  ForestNode<double> node{.threshold = rounded_down(threshold), .feature = static_cast<uint32_t>(feature)};
  if (ways.nan_is_yes) {  // x > t is -x < -t.
    node.threshold = std::isnan(node.threshold) ? kUnbounded : number_before(-node.threshold);
    node.flip = uint64_t{1} << (8 * size_of(forest_.type) - 1);
  }
  node.children = place(ways.nan_is_yes ? ways.no : ways.yes);
  place(ways.nan_is_yes ? ways.yes : ways.no);
  return {node, std::max(ways.yes.depth, ways.no.depth) + 1};
}

ForestBuilder::Subtree ForestBuilder::less_than(int64_t feature, double threshold, const Ways& ways) {
  const double below = rounded_down(threshold);
  return at_most(feature, below == threshold ? number_before(below) : below, ways);
}

ForestBuilder::Subtree ForestBuilder::among(int64_t feature, std::vector<double> members, const Ways& ways) {
  std::erase_if(members, [](double member) { return std::isnan(member); });
  std::ranges::sort(members);
  const Subtree numbers = search(feature, members, ways);
  return ways.nan_is_yes ? at_most(feature, kUnbounded, {numbers, ways.yes, false}) : numbers;
}

ForestBuilder::Subtree ForestBuilder::search(int64_t feature, std::span<const double> sorted, const Ways& ways) {
  if (sorted.empty()) {
    return ways.no;
  }
  const size_t middle = sorted.size() / 2;
  const Subtree lower = search(feature, sorted.first(middle), ways);
  const Subtree higher = search(feature, sorted.subspan(middle + 1), ways);
  return less_than(feature, sorted[middle],
                   {lower, at_most(feature, sorted[middle], {ways.yes, higher, false}), false});
}

void ForestBuilder::add_tree(const Subtree& root) {
  forest_.roots.push_back(place(root));
  forest_.depths.push_back(root.depth);
}

uint32_t ForestBuilder::place(const Subtree& subtree) {
  throw_if_cancelled();
  ForestNode<double> node = subtree.node;
  const uint32_t index = checked_forest_index(forest_.float_nodes.size() + forest_.double_nodes.size());
  if (subtree.depth == 0) {
    node.children = index - 1;  // It wraps for the first, and so does the step to it.
  }
  if (forest_.type == DataType::Float64) {
    forest_.double_nodes.push_back(node);
  } else {
    forest_.float_nodes.push_back(
        {static_cast<float>(node.threshold), static_cast<uint32_t>(node.flip), node.feature, node.children});
  }
  return index;
}

Forest ForestBuilder::finish() && {
  forest_.float_nodes.shrink_to_fit();
  forest_.double_nodes.shrink_to_fit();
  forest_.weights.shrink_to_fit();
  return std::move(forest_);
}

}  // namespace tercel
