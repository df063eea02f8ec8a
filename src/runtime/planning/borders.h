#pragma once

#include <vector>

#include "runtime/planning/placer.h"

namespace tercel {

/// Where a graph's inputs are, and where its outputs must go. A null device is the host.
struct Boundary {
  std::vector<const IDevice*> inputs;
  std::vector<Whereabouts> outputs;  ///< One that may go anywhere stays where it is made.
  bool is_whole_model = true;
  bool is_in_loop = false;
};

/// Moves to the host each island of nodes on a device that does too little to pay for the copies at its border.
void remove_small_islands(Graph& graph, const Boundary& boundary, const Placer& placer);

/// Adds a Copy wherever a value is needed in another memory than its own, so that each other node has all its tensors
/// in one. Each output's place is then filled in.
void add_transfers(Graph& graph, Boundary& boundary, const Backends& backends);

}  // namespace tercel
