#pragma once

// Graph breaks. A graph has concrete shapes and no branches, so an importer cannot get past a node whose shape or
// branch depends on run-time data. There the builder ends the graph, and hands it over as a subgraph to be planned and
// run. The value comes back, and the importer goes on with it as a constant, in a new subgraph. For Reshape(Relu(x),
// s):
//
//   subgraph 1:  slot 2 = Relu(slot 0)           the break needs slot 1, which holds s = [4, 6]
//   subgraph 2:  output = Reshape(slot 2, [4, 6])
//
// Tensors pass between subgraphs through numbered slots. The model's inputs have the first ones, in the order that they
// were added. A loop is a graph break too: see builder_loops.cpp.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/memory_meter.h"
#include "graph/growing_length.h"
#include "tercel/sdk/graph.h"
#include "tercel/sdk/mutator.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel {

/// What happens between a subgraph and the head of a loop. Both the subgraph before the loop and the last one of an
/// iteration end with such an edge.
///
/// A loop's slots are, in order: one for each list that it collects, one for each carried tensor, and, once it has
/// ended, one for each stack in its lists.
struct LoopEdge {
  /// One of the subgraph's outputs goes to one of the loop's slots.
  struct Handover {
    size_t output;
    uint32_t slot;
  };

  bool enters;  ///< Otherwise it is a back edge, from the end of an iteration.
  uint32_t first_list;
  uint32_t first_carried;
  uint32_t first_stack;
  std::vector<Handover> appends = {};                   ///< To the lists.
  std::vector<Handover> moves = {};                     ///< Of the carried tensors that have changed.
  std::vector<std::optional<TensorInfo>> carried = {};  ///< These two as in LoopHead.
  std::vector<int64_t> layout = {};
};

/// All that the builder knows at the head of a loop. Iterations with equal heads have equal subgraphs.
struct LoopHead {
  /// Neighbouring items of a list that have one type and shape, joined on a new first axis.
  struct Stack {
    size_t list;
    TensorInfo info;

    bool operator==(const Stack&) const = default;
  };

  bool goes_on = false;
  std::vector<std::optional<TensorInfo>> carried = {};  ///< Those of LoopState::carried.
  std::vector<int64_t> layout = {};                     ///< LoopState::layout.
  std::vector<Stack> stacks = {};                       ///< Only once the loop has ended.

  bool operator==(const LoopHead&) const = default;
};

/// The end of a subgraph that is not the model's last.
struct GraphBreak {
  uint32_t slot;  ///< Of the tensor whose value decides what follows. For a loop, that is its condition.
  size_t bytes;   ///< Of that tensor.
  Origin origin;  ///< The node that needs the value.
  std::optional<LoopEdge> loop_edge = {};
};

/// What a run finds at a graph break: a tensor's bytes or, after a loop edge, a head. It is not a variant, so that a
/// run can fill one in again and again without allocating.
struct BreakValue {
  std::vector<std::byte> bytes = {};
  LoopHead head = {};

  bool operator==(const BreakValue&) const = default;
};

/// A whole model, or the part of it up to the next graph break.
struct Subgraph {
  Graph graph;
  std::vector<uint32_t> input_slots = {};
  std::vector<uint32_t> output_slots = {};     ///< Empty in the last subgraph, whose outputs are the model's.
  std::optional<GraphBreak> graph_break = {};  ///< None in the last.
  std::vector<Change> folds = {};
  MemoryCharge graph_memory = {};

  /// In the last subgraph of a model that is planned for a range of lengths: one for each output.
  std::vector<std::optional<GrowingAxis>> growing_outputs = {};
};

}  // namespace tercel
