// Concatenation with no copy: each input becomes a view of the output, so that its producer writes it in place. In
// concat(conv1, conv2) along 32 + 32 channels, each convolution writes rows of 32 at a row stride of 64.
//
// DenseNet concatenates ever longer prefixes of one list. The longest is planned first, and the others then find their
// inputs already side by side, and are views of the same buffer.

#include <algorithm>
#include <map>

#include "mutators/memory/memory_sharing.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

/// An input that cannot be written in place, and where its copy goes.
struct PlannedCopy {
  size_t input;
  SubTensor place;
  Placement placement = {};
};

class ConcatPlanner {
 public:
  ConcatPlanner(Graph& graph, const PlaceNode& place) : graph_(graph), place_(place), sharing_(graph) {}

  /// If the inputs already lie side by side, as when a longer concatenation has placed them, the output is there too.
  bool find_in_place(const Node& concat) {
    const ValueId output = concat.outputs[0];
    if (neighbours_from(concat, 0).count != concat.inputs.size() || !sharing_.is_movable(output) ||
        !sharing_.fits(output, *graph_.sub_tensor(concat.inputs[0]))) {
      return false;
    }
    sharing_.put(output, *graph_.sub_tensor(concat.inputs[0]));
    return true;
  }

  /// Moves the inputs into the output, and returns the copies needed for those that cannot move. If nothing would be
  /// gained, changes nothing and returns no value.
  std::optional<std::vector<PlannedCopy>> gather_inputs(const Node& concat) {
    const size_t axis = concat.as<ConcatDescriptor>()->axis;
    std::map<ValueId, SubTensor> moves;
    std::vector<PlannedCopy> copies;
    int64_t start = 0;
    for (size_t index = 0; index < concat.inputs.size();) {
      const SubTensor place = *part_along_axis(graph_, concat.outputs[0], axis, start);
      // All the parts of a split, in order, move with the value that was split.
      const std::optional<SubTensor>& head = graph_.sub_tensor(concat.inputs[index]);
      const Neighbours adjacent = head && head->offset == 0 ? neighbours_from(concat, index) : Neighbours();
      const ValueId part = adjacent.is_whole_parent ? head->parent : concat.inputs[index];
      const ValueId owner = sharing_.owner(part);
      const bool same_rows = graph_.info(owner).channels() == graph_.info(part).channels();
      const bool moves_in = sharing_.is_movable(owner) && (same_rows || place.kind == SubTensor::Kind::Range) &&
                            sharing_.fits(owner, place) && moves.emplace(owner, place).second;
      if (!moves_in) {
        copies.push_back({index, place});
      }
      for (const size_t end = index + (moves_in && adjacent.is_whole_parent ? adjacent.count : 1); index < end;
           ++index) {
        start += graph_.info(concat.inputs[index]).shape[axis];
      }
    }
    if (moves.empty() || !place_copies(concat, copies)) {
      return std::nullopt;
    }
    for (const auto& [owner, place] : moves) {
      sharing_.put(owner, place);
    }
    return copies;
  }

 private:
  struct Neighbours {
    size_t count = 0;
    bool is_whole_parent = false;
  };

  /// The inputs from `first` on that follow each other in one parent just as they will in the output.
  Neighbours neighbours_from(const Node& concat, size_t first) const {
    const std::optional<SubTensor>& head = graph_.sub_tensor(concat.inputs[first]);
    const bool by_channels = concat.as<ConcatDescriptor>()->axis + 1 == graph_.info(concat.outputs[0]).rank();
    if (!head || by_channels != (head->kind == SubTensor::Kind::Channels)) {
      return {};
    }
    const auto length = [&](ValueId value) {
      return by_channels ? graph_.info(value).channels() : graph_.info(value).elements();
    };
    Neighbours adjacent;
    int64_t end = head->offset;
    for (const ValueId input : std::span(concat.inputs).subspan(first)) {
      const std::optional<SubTensor>& place = graph_.sub_tensor(input);
      if (!place || place->parent != head->parent || place->kind != head->kind || place->offset != end) {
        break;
      }
      end += length(input);
      ++adjacent.count;
    }
    adjacent.is_whole_parent = head->offset == 0 && end == length(head->parent);
    return adjacent;
  }

  bool place_copies(const Node& concat, std::vector<PlannedCopy>& copies) const {
    // Earlier concatenations are planned later, and may yet make a copy's source strided, if this node's offer allows.
    const Offer& own = concat.placement.offer;
    return std::ranges::all_of(copies, [&](PlannedCopy& copy) {
      copy.placement = place_copy(graph_, concat, concat.inputs[copy.input], place_);
      const Offer& offer = copy.placement.offer;
      return copy.placement.backend != nullptr &&
             (offer.strided_inputs.contains(0) || !own.strided_inputs.contains(copy.input)) &&
             (offer.strided_outputs || !is_strided_at(graph_, copy.place));
    });
  }

  Graph& graph_;
  const PlaceNode& place_;
  MemorySharing sharing_;
};

bool can_be_view(const Graph& graph, const Node& node) {
  const auto* concat = node.as<ConcatDescriptor>();
  return concat != nullptr && part_along_axis(graph, node.outputs[0], concat->axis, 0) &&
         std::ranges::none_of(node.inputs, [&](ValueId input) { return graph.info(input).elements() == 0; });
}

}  // namespace

std::vector<Change> DepthConcatSubTensorMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  std::map<ValueId, std::vector<PlannedCopy>> copies;  // By the concatenation's output.
  ConcatPlanner planner(graph, place_);
  // Last first, so that an outer or longer concatenation has fixed the layout before those within it are looked at.
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!can_be_view(graph, *node)) {
      continue;
    }
    if (planner.find_in_place(*node)) {
      changes.push_back({"shares a buffer in which its inputs lie side by side", node->origin});
    } else if (auto needed = planner.gather_inputs(*node)) {
      changes.push_back({needed->empty() ? "made its inputs views of its output"
                                         : "made some inputs views of its output, and copies the others",
                         node->origin});
      if (!needed->empty()) {
        copies.emplace(node->outputs[0], std::move(*needed));
      }
    } else {
      continue;
    }
    node->is_view = true;
  }
  std::ranges::reverse(changes);

  if (!copies.empty()) {
    graph.rewrite([&](Node& node) -> Graph::Replacement {
      for (PlannedCopy& copy : copies[node.outputs[0]]) {
        ValueId& input = node.inputs[copy.input];
        input = add_copy(graph, input, std::move(copy.placement), node.origin);
        graph.set_sub_tensor(input, copy.place);
      }
      return {};
    });
  }
  return changes;
}

}  // namespace tercel
