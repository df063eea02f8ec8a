#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

/// One node that does what `nodes` do. It writes the last one's output, and each other that something outside reads. It
/// has the first one's origin and backend, and no offer yet.
inline Node region_of(const Graph& graph, std::span<const Node* const> nodes) {
  Node merged{.origin = nodes[0]->origin,
              .placement = {.backend = nodes[0]->placement.backend, .device = nodes[0]->placement.device}};
  RegionDescriptor region;
  std::vector<size_t> inner_readers(nodes.size());
  for (const Node* node : nodes) {
    std::vector<size_t>& sources = region.nodes.emplace_back(RegionNode{node->descriptor, {}}).sources;
    for (const ValueId input : node->inputs) {
      const auto source = std::ranges::find(nodes, input, [](const Node* other) { return other->outputs[0]; });
      if (source == nodes.end()) {
        sources.push_back(RegionDescriptor::kOutside);
        merged.inputs.push_back(input);
      } else {
        ++inner_readers[sources.emplace_back(source - nodes.begin())];
      }
    }
    for (const Fallback& fallback : node->placement.fallbacks) {
      if (!merged.placement.fell_back(fallback.cause)) {
        merged.placement.fallbacks.push_back(fallback);
      }
    }
  }
  for (size_t index = nodes.size(); index-- > 0;) {
    if (index + 1 == nodes.size() || graph.reader_count(nodes[index]->outputs[0]) > inner_readers[index]) {
      region.results.push_back(index);
      merged.outputs.push_back(nodes[index]->outputs[0]);
    }
  }
  merged.descriptor = std::move(region);
  return merged;
}

/// Walks a region. Calls `step(a node's descriptor, its inputs)`, which returns its output, and returns those of all
/// the nodes. An input that is left off the end of the region's is `Operand()`.
template <typename Operand, typename Step>
std::vector<Operand> follow_region(const RegionDescriptor& region, std::span<const Operand> inputs, Step step) {
  std::vector<Operand> values;
  std::vector<Operand> operands;
  size_t next = 0;
  for (const RegionNode& node : region.nodes) {
    operands.clear();
    for (const size_t source : node.sources) {
      operands.push_back(source != RegionDescriptor::kOutside ? values.at(source)
                         : next < inputs.size()               ? inputs[next++]
                                                              : Operand());
    }
    values.push_back(step(node.descriptor, operands));
  }
  return values;
}

}  // namespace tercel
