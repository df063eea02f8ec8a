#pragma once

// What the memory mutators share. They remove copies by making one value a sub-tensor (a view) of another: either some
// channels of each of its rows, or a contiguous range of its elements. A view of channels is strided, so every workload
// that touches it, or any view of it, must accept a row stride.

#include <cstddef>
#include <optional>
#include <vector>

#include "mutators/mutators.h"

namespace tercel {

/// Where the part of `whole` that starts at `start` along `axis` lies, if a sub-tensor can say so.
std::optional<SubTensor> part_along_axis(const Graph& graph, ValueId whole, size_t axis, int64_t start);

/// Whether a value at `place` would be strided: its row stride would be larger than its rows.
bool is_strided_at(const Graph& graph, const SubTensor& place);

/// The placement of a Copy of one of the node's tensors, on the node's device. Nothing is added to the graph.
Placement place_copy(const Graph& graph, const Node& node, ValueId value, const PlaceNode& place);

/// Adds a copy that `place_copy` has placed.
ValueId add_copy(Graph& graph, ValueId value, Placement placement, const Origin& origin);

/// Answers which values of a placed graph can be put inside others, and keeps track as they are. It knows the nodes
/// and values that the graph had when it was made.
class MemorySharing {
 public:
  explicit MemorySharing(Graph& graph);

  bool is_graph_output(ValueId value) const { return values_[value].is_output; }

  /// The outermost value with exactly the elements of `value`: itself, or what it is a reshaped view of.
  ValueId owner(ValueId value) const;

  /// Whether the value has memory of its own that the planner is free to move: not a caller's, and not a constant's.
  bool is_movable(ValueId value) const;

  /// Whether the workloads that use the value, and its sub-tensors, could work with it at `place`, and views would not
  /// nest too deeply.
  bool fits(ValueId value, const SubTensor& place) const;

  /// Makes the value a sub-tensor at `place`.
  void put(ValueId value, const SubTensor& place);

 private:
  struct Uses {
    bool is_output = false;
    bool needs_dense = false;
    std::vector<ValueId> sub_tensors;
    size_t height = 0;  // Of the longest chain of sub-tensors within it.
  };

  void note_sub_tensor(ValueId value, ValueId parent);
  bool can_be_strided(ValueId value) const;

  /// Whether each of the value's rows would lie within one row of the parent.
  bool keeps_rows(ValueId value, const SubTensor& place) const;

  Graph& graph_;
  std::vector<Uses> values_;
};

}  // namespace tercel
