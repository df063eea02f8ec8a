#pragma once

// A copy of a graph's nodes and edges, for drawing it. A session keeps no graph once it has planned, so the copy is
// taken during planning, by a custom mutator that changes nothing.

#include <string>
#include <vector>

#include "tercel/sdk/tensor_info.h"
#include "tercel/session.h"

namespace tercel::cli {

struct NodeSnapshot {
  std::string op;
  std::string name;
  std::string place;  ///< Its backend and method, or "view"; empty before placement.
  TensorInfo output;
  DataType input_type;
  bool is_view;
  std::vector<size_t> sources;  ///< The earlier nodes that it reads.
  size_t live_bytes = 0;        ///< Of intermediate tensors and scratch, while it runs.
};

using GraphSnapshot = std::vector<NodeSnapshot>;

enum class SnapshotStage : uint8_t { Imported, Planned };

/// Options for a session that adds to `snapshot` each subgraph that it plans. The snapshot must outlive it.
SessionOptions with_snapshot(SessionOptions options, SnapshotStage stage, GraphSnapshot& snapshot);

/// In Graphviz's language.
std::string dot_of(const GraphSnapshot& before, const GraphSnapshot& after);

}  // namespace tercel::cli
