#include <algorithm>

#include "mutators/matching.h"
#include "mutators/memory/memory_sharing.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

/// Where each of the node's outputs lies in its input. Empty unless sub-tensors can say so.
std::vector<SubTensor> find_parts(const Graph& graph, const Node& node) {
  std::vector<SubTensor> parts;
  const auto add_part = [&](size_t axis, int64_t start) {
    if (const std::optional<SubTensor> part = part_along_axis(graph, node.inputs[0], axis, start)) {
      parts.push_back(*part);
    }
  };
  if (const auto* split = node.as<SplitDescriptor>(); split != nullptr && std::ranges::count(split->sizes, 0) == 0) {
    int64_t start = 0;
    for (const int64_t size : split->sizes) {
      add_part(split->axis, std::exchange(start, start + size));
    }
  } else if (const std::optional<size_t> axis = sliced_axis(graph, node)) {
    add_part(*axis, node.as<SliceDescriptor>()->starts[*axis]);
  }
  return parts;
}

}  // namespace

std::vector<Change> SplitLayerSubTensorMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<SplitDescriptor>(graph) && !has_operation<SliceDescriptor>(graph)) {
    return changes;
  }
  const MemorySharing sharing(graph);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const std::vector<SubTensor> parts = find_parts(graph, node);
    std::vector<std::optional<Placement>> copies(parts.size());
    for (size_t index = 0; index < parts.size(); ++index) {
      const ValueId output = node.outputs[index];
      if (sharing.is_graph_output(output) || !sharing.fits(output, parts[index])) {
        copies[index] = place_copy(graph, node, output, place_);
        if (copies[index]->backend == nullptr ||
            (is_strided_at(graph, parts[index]) && !copies[index]->offer.strided_inputs.contains(0))) {
          return {};
        }
      }
    }
    if (std::ranges::all_of(copies, [](const auto& copy) { return copy.has_value(); })) {
      return {};
    }
    // Every output of the new node is a view, and a reader that cannot use one gets a copy of it.
    Graph::Replacement outputs = graph.add_node(node.descriptor, node.inputs, node.origin);
    graph.nodes().back().is_view = true;
    for (size_t index = 0; index < parts.size(); ++index) {
      graph.set_sub_tensor(outputs[index], parts[index]);
      if (copies[index]) {
        outputs[index] = add_copy(graph, outputs[index], std::move(*copies[index]), node.origin);
      }
    }
    changes.push_back({"made its outputs views of its input", node.origin});
    return outputs;
  });
  return changes;
}

}  // namespace tercel
