// Partitioning between the CPU and a device. An island is a connected set of nodes on one device. A few cheap nodes
// between two that the device declines would spend more on copies than they save, so each island is weighed: the CPU
// time of its nodes against the cost of the values that cross its border. One that loses goes back to the CPU.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/multiply_adds.h"
#include "runtime/planning/borders.h"
#include "runtime/planning/transfer_costs.h"

namespace tercel {
namespace {

double work_of(const Graph& graph, const Node& node) {
  const auto elements = [&](ValueId value) { return static_cast<double>(graph.info(value).elements()); };
  const double moved = kTransferCosts.element * std::max(elements(node.outputs[0]), elements(node.inputs[0]));
  return node.as<ReshapeDescriptor>() ? 0 : moved + static_cast<double>(multiply_adds(graph, node));
}

/// Sets of nodes that pass values to each other on one device. Each is known by one of its nodes.
class Islands {
 public:
  explicit Islands(const Graph& graph) : nodes_(graph.nodes()), parents_(nodes_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Node& node : nodes_) {
      for (const ValueId input : node.inputs) {
        const Node* producer = input == kNoValue ? nullptr : graph.producer(input);
        if (producer != nullptr && producer->placement.device == node.placement.device) {
          parents_[of(node)] = of(*producer);
        }
      }
    }
  }

  size_t of(const Node& node) {
    auto index = static_cast<size_t>(&node - nodes_.data());
    while (parents_[index] != index) {
      index = parents_[index] = parents_[parents_[index]];
    }
    return index;
  }

 private:
  std::span<const Node> nodes_;
  std::vector<size_t> parents_;
};

/// What an island saves the CPU, less what its border costs.
struct Balance {
  double gain = 0;
  bool meets_host_node = false;
  std::set<ValueId> border;
};

std::map<size_t, Balance> weigh_islands(const Graph& graph, const Boundary& boundary, Islands& islands) {
  std::map<size_t, Balance> balances;
  // A value that is on the island's device anyway would have to be copied if the island moved.
  const auto cross = [&](const Node& node, ValueId value, const IDevice* other_side, bool is_node) {
    Balance& balance = balances[islands.of(node)];
    balance.meets_host_node = balance.meets_host_node || is_node;
    const double cost =
        kTransferCosts.crossing + kTransferCosts.copied_byte * static_cast<double>(graph.info(value).bytes());
    balance.gain += !balance.border.insert(value).second ? 0 : other_side == node.placement.device ? cost : -cost;
  };
  std::map<ValueId, const IDevice*> input_homes;
  for (size_t index = 0; index < boundary.inputs.size(); ++index) {
    input_homes[graph.inputs()[index]] = boundary.inputs[index];
  }
  for (const Node& node : graph.nodes()) {
    const IDevice* device = node.placement.device;
    balances[islands.of(node)].gain += work_of(graph, node);
    for (const ValueId input : node.inputs) {
      const Node* producer = input == kNoValue ? nullptr : graph.producer(input);
      if (producer != nullptr && producer->placement.device != device) {
        cross(node, input, producer->placement.device, true);
        cross(*producer, input, device, true);
      } else if (input_homes.contains(input)) {
        cross(node, input, input_homes[input], false);
      }
    }
  }
  for (size_t index = 0; index < boundary.outputs.size(); ++index) {
    const Node* producer = graph.producer(graph.outputs()[index]);
    if (producer != nullptr && boundary.outputs[index]) {
      cross(*producer, graph.outputs()[index], *boundary.outputs[index], false);
    }
  }
  return balances;
}

}  // namespace

void remove_small_islands(Graph& graph, const Boundary& boundary, const Placer& placer) {
  if (std::ranges::all_of(graph.nodes(), [](const Node& node) { return node.placement.device == nullptr; })) {
    return;
  }
  Islands islands(graph);
  const std::map<size_t, Balance> balances = weigh_islands(graph, boundary, islands);
  for (Node& node : graph.nodes()) {
    // A model that runs on the device from end to end is no island, however small: the user asked for it there.
    const Balance& balance = balances.at(islands.of(node));
    if (node.placement.device == nullptr || balance.gain > 0 || (boundary.is_whole_model && !balance.meets_host_node)) {
      continue;
    }
    const Fallback moved{Fallback::Cause::NotWorthCopying, node.placement.backend};
    placer.place(graph, node, nullptr);
    node.placement.fallbacks.insert(node.placement.fallbacks.begin(), moved);
  }
}

}  // namespace tercel
