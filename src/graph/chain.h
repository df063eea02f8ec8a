#pragma once

#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

inline ChainDescriptor chain_of(std::span<const Node* const> nodes) {
  ChainDescriptor chain;
  for (const Node* node : nodes) {
    chain.links.push_back({node->descriptor, node->inputs.size() - 1});
  }
  return chain;
}

/// Walks a chain: nodes that a backend has fused, in which each one's output is the next one's first input. `inputs`
/// are the chain's: its first input, then each link's other inputs in turn. Calls `step(link's descriptor, link's
/// inputs)`, which returns that link's output, and returns the last.
template <typename Input, typename Function>
Input follow_chain(const ChainDescriptor& chain, std::span<const Input> inputs, Function step) {
  Input value = inputs[0];
  size_t next = 1;
  for (const ChainLink& link : chain.links) {
    std::vector<Input> own{value};
    for (size_t count = 0; count < link.other_inputs; ++count, ++next) {
      own.push_back(next < inputs.size() ? inputs[next] : Input());
    }
    value = step(link.descriptor, own);
  }
  return value;
}

}  // namespace tercel
