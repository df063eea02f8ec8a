#include "graph/chain.h"

#include <algorithm>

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

/// One node for the whole chain, with no outputs yet. It reads what the links read, except the values between them.
Node node_of(std::span<const Node* const> links, Offer offer) {
  Node node{.descriptor = chain_of(links),
            .inputs = {links[0]->inputs[0]},
            .origin = links[0]->origin,
            .placement = links[0]->placement};
  node.placement.offer = std::move(offer);
  for (const Node* link : links) {
    node.inputs.insert(node.inputs.end(), link->inputs.begin() + 1, link->inputs.end());
  }
  return node;
}

}  // namespace

std::vector<Change> ChainMutator::mutate(Graph& graph) const {
  const std::vector<const Node*> successors = successors_of(graph);
  const auto index_of = [&](const Node* node) { return static_cast<size_t>(node - graph.nodes().data()); };
  std::vector<Change> changes;
  std::vector<bool> is_claimed(successors.size());
  std::map<ValueId, Node> chains;  // By the output of the last link.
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
      chains.emplace(links.back()->outputs[0], node_of(links, std::move(claim->offer)));
    }
  }
  if (chains.empty()) {
    return changes;
  }

  // A chain takes the place of its last link, and so comes after everything that it reads.
  std::map<ValueId, ValueId> replaced;
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const auto found = chains.find(node.outputs[0]);
    if (found == chains.end()) {
      return {};
    }
    Node& chain = found->second;
    for (ValueId& input : chain.inputs) {
      input = replaced.contains(input) ? replaced[input] : input;
    }
    const ValueId output = graph.add(std::move(chain.descriptor), std::move(chain.inputs), chain.origin);
    graph.nodes().back().placement = std::move(chain.placement);
    return {replaced[found->first] = output};
  });
  return changes;
}

}  // namespace tercel
