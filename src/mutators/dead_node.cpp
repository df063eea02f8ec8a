#include "mutators/mutators.h"

namespace tercel {

std::vector<Change> DeadNodeMutator::mutate(Graph& graph) const {
  std::vector<std::pair<ValueId, Origin>> before;
  for (const Node& node : graph.nodes()) {
    before.emplace_back(node.outputs[0], node.origin);
  }
  graph.remove_unread_nodes();
  std::vector<Change> changes;
  for (const auto& [output, origin] : before) {
    if (graph.producer(output) == nullptr) {
      changes.push_back({"removed, since no output depends on it", origin});
    }
  }
  return changes;
}

}  // namespace tercel
