#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

enum class MutatorStage {
  Ir,       ///< Before placement. Rewrites what is computed.
  Backend,  ///< After placement. Rewrites how, and in which memory.
};

/// One thing that a mutator did. It becomes text only if someone asks for the plan's report.
struct Change {
  std::string_view action;  ///< Static text, such as "fused the activation".
  Origin origin;
};

/// A graph rewrite that keeps the graph's results, up to rounding.
class TERCEL_API IGraphMutator {
 public:
  virtual ~IGraphMutator() = default;

  virtual std::string_view name() const = 0;
  virtual MutatorStage stage() const = 0;

  /// Whether it may see a plan for a range of lengths, in which a cache has less memory than its shape states. Unless
  /// all of a session's mutators may, each length gets a plan of its own.
  virtual bool allows_growing_tensors() const { return false; }

  /// Called from many threads, each with a graph of its own.
  virtual std::vector<Change> mutate(Graph& graph) const = 0;
};

}  // namespace tercel
