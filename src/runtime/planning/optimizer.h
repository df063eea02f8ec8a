#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/planning/borders.h"
#include "tercel/sdk/mutator.h"
#include "tercel/session.h"

namespace tercel {

/// What one mutator did to a graph.
struct Pass {
  std::string_view name;
  bool enabled;
  std::vector<Change> changes;
};

/// Takes a graph through the IR mutators, placement and the backend mutators.
class Optimizer {
 public:
  /// Throws if `options` disables a mutator that does not exist.
  Optimizer(const SessionOptions& options, const Placer& placer);

  /// Folding is done by the builder, as the graph is made, but is switched off like a mutator.
  bool folds_constants() const;

  /// Afterwards each node is placed or a view, and each output that is not empty is written by a node of its own, in
  /// the place that `boundary` then gives.
  std::vector<Pass> optimize(Graph& graph, Boundary& boundary, std::vector<Change> folds) const;

  std::vector<std::string> names() const;

 private:
  void run(const MutatorList& mutators, Graph& graph, std::vector<Pass>& passes) const;

  const Placer& placer_;
  bool strict_;
  StandardMutators mutators_;
  std::set<std::string, std::less<>> disabled_;
};

}  // namespace tercel
