#include <algorithm>
#include <unordered_map>

#include "graph/hashing.h"
#include "mutators/mutators.h"

namespace tercel {

std::vector<Change> DuplicateNodeMutator::mutate(Graph& graph) const {
  // Several values may hold the same constant, so constants are compared by address.
  const auto identity = [&](ValueId value) -> uintptr_t {
    return value != kNoValue && graph.constant(value) ? reinterpret_cast<uintptr_t>(graph.constant(value).get())
                                                      : value;
  };
  std::vector<Change> changes;
  std::unordered_multimap<size_t, ValueId> first_outputs;
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    if (!node.descriptor.properties().deterministic) {
      return {};
    }
    size_t hash = node.descriptor.hash();
    for (const ValueId input : node.inputs) {
      hash = mix(hash, identity(input));
    }
    for (auto [entry, end] = first_outputs.equal_range(hash); entry != end; ++entry) {
      const Node& earlier = *graph.producer(entry->second);
      if (std::ranges::equal(earlier.inputs, node.inputs, {}, identity, identity) &&
          earlier.descriptor == node.descriptor) {
        changes.push_back({"removed, since an earlier node gives the same", node.origin});
        return earlier.outputs;
      }
    }
    first_outputs.emplace(hash, node.outputs[0]);
    return {};
  });
  return changes;
}

}  // namespace tercel
