#include "mutators/mutators.h"

namespace tercel {

std::vector<Change> NodeExecutionMethodMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  for (Node& node : graph.nodes()) {
    auto request = methods_.find(node.origin.name);
    // The transposes and the like that an importer puts around a node bear its name too, but have only one method.
    if (request == methods_.end() || node.as<TransposeDescriptor>() || node.as<ReshapeDescriptor>()) {
      request = methods_.find(node.descriptor.name());
    }
    Placement& placement = node.placement;
    if (request == methods_.end() || placement.backend == nullptr || request->second == placement.offer.method) {
      continue;
    }
    Answer answer = placement.backend->offer(graph, node, request->second);
    if (auto* offer = std::get_if<Offer>(&answer)) {
      placement.offer = std::move(*offer);
      changes.push_back({"took the requested method", node.origin});
    } else {
      placement.fallbacks.push_back(
          {Fallback::Cause::InvalidMethod, placement.backend, std::get<Refusal>(answer).reason, request->second});
      changes.push_back({"fell back to the default method", node.origin});
    }
  }
  return changes;
}

}  // namespace tercel
