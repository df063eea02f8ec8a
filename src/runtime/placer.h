#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/sdk/graph.h"
#include "tercel/session.h"

namespace tercel {

using Backends = std::vector<std::shared_ptr<const IBackend>>;

/// Gives each node to the first backend that offers to run it.
class Placer {
 public:
  /// Uses the backends that `options` names, and unless it is strict, those to fall back on. A name is looked for
  /// among `loaded` first, and then among the built-in backends.
  Placer(const SessionOptions& options, int threads, const Backends& loaded = {});

  /// If the first backend refuses, the placement's note says why. If all do, its backend is null.
  void place(const Graph& graph, Node& node) const;

  /// Once the mutators have had their turn: throws if nodes have no backend, and logs fallbacks not yet logged.
  void review(const Graph& graph) const;

  void log(std::string_view message) const { log_(message); }

 private:
  Backends backends_;
  std::function<void(std::string_view)> log_;
  mutable std::mutex mutex_;
  mutable std::set<std::pair<std::string_view, const IBackend*>> logged_;
};

}  // namespace tercel
