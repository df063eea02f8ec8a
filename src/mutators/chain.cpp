#include <algorithm>

#include "graph/region.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

constexpr size_t kLongestChain = 8;

/// For each node, the next link of its chain: its only reader, on the same backend, by the first input. Or null.
std::vector<const Node*> successors_of(const Graph& graph) {
  std::vector<const Node*> successors(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    const ValueId input = node.optional_input(0);
    const Node* before = input != kNoValue && graph.reader_count(input) == 1 ? graph.producer(input) : nullptr;
    if (before != nullptr && before->placement.backend == node.placement.backend && node.placement.backend != nullptr &&
        before->outputs.size() == 1 && node.outputs.size() == 1) {
      successors[before - graph.nodes().data()] = &node;
    }
  }
  return successors;
}

}  // namespace

std::vector<Change> ChainMutator::mutate(Graph& graph) const {
  const std::vector<const Node*> successors = successors_of(graph);
  const auto index_of = [&](const Node* node) { return static_cast<size_t>(node - graph.nodes().data()); };
  std::vector<Change> changes;
  std::vector<bool> is_claimed(successors.size());
  std::vector<Graph::Merger> chains;
  std::vector<const Node*> links;
  for (const Node& first : graph.nodes()) {
    links.assign(1, &first);
    while (links.size() < kLongestChain && successors[index_of(links.back())] != nullptr) {
      links.push_back(successors[index_of(links.back())]);
    }
    if (links.size() == 1 || first.inputs.empty() || is_claimed[index_of(&first)]) {
      continue;
    }
    if (std::optional<ChainOffer> claim = first.placement.backend->offer_chain(graph, links)) {
      links.resize(std::clamp<size_t>(claim->length, 1, links.size()));
      for (const Node* link : links) {
        is_claimed[index_of(link)] = true;
        changes.push_back({link == &first ? "starts a chain" : "joined the chain before it", link->origin});
      }
      chains.push_back({links, region_of(graph, links)});
      chains.back().merged.placement.offer = std::move(claim->offer);
    }
  }
  graph.merge(std::move(chains));
  return changes;
}

}  // namespace tercel
