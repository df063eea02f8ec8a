#pragma once

#include <set>
#include <string_view>

#include "core/fork.h"
#include "mutators/mutators.h"
#include "runtime/backends.h"

namespace tercel {

/// Gives each node to the first backend that offers to run it.
class Placer {
 public:
  Placer(Backends backends, Log log) : backends_(std::move(backends)), log_(std::move(log)) {}

  const Backends& backends() const { return backends_; }

  /// Each refusal becomes one of the placement's fallbacks. If all backends refuse, its backend is null.
  void place(const Graph& graph, Node& node, Whereabouts where = {}) const;

  /// Once the mutators have had their turn: throws if nodes have no backend, and logs fallbacks not yet logged.
  void review(const Graph& graph) const;

 private:
  Backends backends_;
  Log log_;
  mutable Mutex mutex_;
  mutable std::set<std::pair<std::string_view, const IBackend*>> logged_;
};

}  // namespace tercel
