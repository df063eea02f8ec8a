#include "mutators/memory/memory_sharing.h"
#include "mutators/mutators.h"

namespace tercel {

std::vector<Change> ReshapeSubTensorMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  MemorySharing sharing(graph);
  for (Node& node : graph.nodes()) {
    if (node.as<ReshapeDescriptor>() == nullptr) {
      continue;
    }
    const ValueId input = node.inputs[0];
    const ValueId output = node.outputs[0];
    if (const SubTensor in_input{.parent = input}; !sharing.is_graph_output(output) && sharing.fits(output, in_input)) {
      sharing.put(output, in_input);
      changes.push_back({"made its output a view of its input", node.origin});
    } else if (sharing.is_graph_output(output) && sharing.is_movable(sharing.owner(input))) {
      sharing.put(sharing.owner(input), {.parent = output});
      changes.push_back({"made its input a view of the caller's buffer", node.origin});
    } else {
      continue;
    }
    node.is_view = true;
  }
  return changes;
}

}  // namespace tercel
