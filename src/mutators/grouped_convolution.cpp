#include <algorithm>

#include "mutators/mutators.h"

namespace tercel {
namespace {

// Beyond this, so many workloads would cost more than the fallback saves.
constexpr int64_t kMaxGroups = 256;

bool is_declined_grouped_convolution(const Node& node) {
  const auto* grouped = node.as<ConvolutionDescriptor>();
  return grouped != nullptr && grouped->groups > 1 && grouped->groups <= kMaxGroups && node.placement.was_declined();
}

std::vector<ValueId> split_evenly(Graph& graph, ValueId value, size_t axis, int64_t groups, const Origin& origin) {
  const auto count = static_cast<size_t>(groups);
  if (value == kNoValue) {
    return std::vector(count, kNoValue);
  }
  Shape part = graph.info(value).shape;
  part[axis] /= groups;
  if (!graph.constant(value)) {
    return graph.add_node(SplitDescriptor{.axis = axis, .sizes = std::vector(count, part[axis])}, {value}, origin);
  }
  // A folded split would compute every part whenever one is read.
  SliceDescriptor slice{.starts = Shape(part.size(), 0), .steps = Shape(part.size(), 1), .shape = part};
  std::vector<ValueId> parts;
  for (; parts.size() < count; slice.starts[axis] += part[axis]) {
    parts.push_back(graph.add(slice, {value}, origin));
  }
  return parts;
}

/// Of a list that has an entry for each output channel, or fewer that stand for all.
template <typename T>
std::vector<T> part_of(const std::vector<T>& list, size_t group, size_t groups) {
  const auto part = std::span(list).subspan(list.size() / groups * group, list.size() / groups);
  return list.size() <= 1 ? list : std::vector(part.begin(), part.end());
}

}  // namespace

std::vector<Change> GroupedConvolutionMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (std::ranges::none_of(graph.nodes(), is_declined_grouped_convolution)) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    if (!is_declined_grouped_convolution(node)) {
      return {};
    }
    const auto* grouped = node.as<ConvolutionDescriptor>();
    const bool stays_on_host = node.placement.fell_back(Fallback::Cause::NotWorthCopying);
    const size_t first_new_node = graph.nodes().size();
    const size_t channel_axis = graph.info(node.outputs[0]).rank() - 1;
    const auto parts_of = [&](size_t input, size_t axis) {
      return split_evenly(graph, node.optional_input(input), axis, grouped->groups, node.origin);
    };
    const std::vector<ValueId> x = parts_of(0, channel_axis);
    const std::vector<ValueId> weights = parts_of(1, 0);
    const std::vector<ValueId> bias = parts_of(Epilogue::kBiasInput, 0);
    const std::vector<ValueId> residual = parts_of(Epilogue::kResidualInput, channel_axis);
    ConvolutionDescriptor single = *grouped;
    single.groups = 1;
    std::vector<ValueId> results;
    for (size_t group = 0; group < x.size(); ++group) {
      if (single.quantized) {
        single.quantized->multipliers = part_of(grouped->quantized->multipliers, group, x.size());
        single.quantized->weight_zero_points = part_of(grouped->quantized->weight_zero_points, group, x.size());
      }
      results.push_back(graph.add(single, {x[group], weights[group], bias[group], residual[group]}, node.origin));
    }
    const ValueId joined = graph.add(ConcatDescriptor{.axis = channel_axis}, results, node.origin);

    for (Node& added : graph.nodes().subspan(first_new_node)) {
      place_(graph, added, stays_on_host ? Whereabouts(nullptr) : Whereabouts());
      if (added.placement.was_declined()) {
        return {};  // The groups were not the backend's reason. Nothing reads the new nodes, so they go.
      }
    }
    changes.push_back({"split into one convolution for each group", node.origin});
    return {joined};
  });
  return changes;
}

}  // namespace tercel
