// Narrows a graph to float16, in two rewrites. The first goes forwards: it narrows each layer, and then whatever reads
// only narrowed results. Each such node gets Casts on both sides, and those that nothing reads are dropped. The second
// moves the Casts that are left ahead of the nodes that only move data, which then move half the bytes:
//
//   Transpose, Conv, Pool   ->   Transpose, Cast, Conv, Pool, Cast   ->   Cast, Transpose, Conv, Pool, Cast

#include <algorithm>
#include <map>

#include "core/errors.h"
#include "mutators/mutators.h"
#include "mutators/precision/float16_hazards.h"

namespace tercel {
namespace {

// A sum of so few terms is no likelier to overflow than a layer's.
constexpr int64_t kMostHalfSumTerms = 64;

// A Cast does not move ahead of a slice that drops more of its input than this.
constexpr int64_t kMostCastElementsPerKept = 4;

bool is_float32_value(const Graph& graph, ValueId value) {
  return value != kNoValue && graph.info(value).type == DataType::Float32;
}

bool casts_between(const Graph& graph, const Node& node, DataType from, DataType to) {
  return node.as<CastDescriptor>() && graph.info(node.inputs[0]).type == from && graph.info(node.outputs[0]).type == to;
}

class HalfRewriter {
 public:
  HalfRewriter(Graph& graph, const PlaceNode& place) : graph_(graph), place_(place) {}

  bool is_worth_narrowing(const Node& node) const {
    const OperationProperties properties = node.descriptor.properties();
    if (node.descriptor.epilogue() != nullptr && properties.float16_safe) {
      const ConstantPtr& weights = graph_.constant(node.inputs[1]);
      const auto is_fixed = [&](ValueId input) {
        return input == kNoValue || graph_.info(input).elements() == 0 || graph_.constant(input);
      };
      // A layer scale can make weights tiny. What they then lose is small beside the rounding of the residual.
      const bool has_residual = node.optional_input(Epilogue::kResidualInput) != kNoValue;
      return is_float32_value(graph_, node.inputs[0]) && !std::ranges::all_of(node.inputs, is_fixed) &&
             (!weights || has_residual || survives_float16(*weights));
    }
    bool reads_half = false;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (!properties.float32_inputs.contains(index)) {
        reads_half = reads_half || is_half_already(node.inputs[index]);
      }
    }
    if (!reads_half || !(properties.float16_safe || is_short_sum(node))) {
      return false;
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      // A tiny constant that is only moved, such as a class token, is no epsilon unless the node is a hazard.
      const bool is_placed = properties.moved_inputs.contains(index) && !properties.compares && input != kNoValue &&
                             graph_.constant(input);
      if (!properties.float32_inputs.contains(index) && !is_placed && !loses_little(input)) {
        return false;
      }
    }
    return true;
  }

  /// Nothing if the backend refuses.
  Graph::Replacement narrow(Node& node) {
    const InputSet may_stay = node.descriptor.properties().float32_inputs;
    std::vector<ValueId> inputs = node.inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      ValueId& input = inputs[index];
      if (is_float32_value(graph_, input) && (!may_stay.contains(index) || loses_little(input))) {
        input = half_of(input, node);
      }
    }
    Graph::Replacement outputs = graph_.add_node(node.descriptor, std::move(inputs), node.origin);
    Node& narrowed = graph_.nodes().back();
    Answer answer = node.placement.backend->offer(graph_, narrowed, {});
    if (const auto* refusal = std::get_if<Refusal>(&answer)) {
      if (!node.placement.fell_back(Fallback::Cause::NoFloat16)) {
        node.placement.fallbacks.push_back({Fallback::Cause::NoFloat16, node.placement.backend, refusal->reason});
      }
      return {};  // Nothing reads the new nodes, so they go.
    }
    narrowed.placement = node.placement;
    narrowed.placement.offer = std::get<Offer>(std::move(answer));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (is_float32_value(graph_, node.outputs[index])) {
        const ValueId half = std::exchange(outputs[index], cast(outputs[index], DataType::Float32, node));
        halves_[outputs[index]] = {half, true};
      }
    }
    return outputs;
  }

  /// Takes note of a Cast that is in the graph already, or replaces it if its result is known.
  Graph::Replacement meet_cast(const Node& node) {
    const ValueId from = node.inputs[0];
    const ValueId to = node.outputs[0];
    if (casts_between(graph_, node, DataType::Float16, DataType::Float32)) {
      halves_[to] = {from, true};
    } else if (casts_between(graph_, node, DataType::Float32, DataType::Float16)) {
      // An output needs a node that writes it.
      if (const auto [known, is_new] = halves_.try_emplace(from, Half{to, false});
          !is_new && std::ranges::count(graph_.outputs(), to) == 0) {
        return {known->second.value};
      }
    }
    return {};
  }

 private:
  struct Half {
    ValueId value;
    bool is_exact;  // The float32 value was cast from this one, and not the other way round.
  };

  bool is_half_already(ValueId value) const { return halves_.contains(value) && halves_.at(value).is_exact; }

  bool loses_little(ValueId value) const {
    return !is_float32_value(graph_, value) || is_half_already(value) ||
           (graph_.constant(value) && survives_float16(*graph_.constant(value)));
  }

  bool is_short_sum(const Node& node) const {
    const auto* reduce = node.as<ReduceDescriptor>();
    return reduce != nullptr && reduce->operation == ReduceOperation::Sum &&
           graph_.info(node.inputs[0]).elements() / kMostHalfSumTerms <= graph_.info(node.outputs[0]).elements();
  }

  ValueId half_of(ValueId value, const Node& reader) {
    if (!halves_.contains(value)) {
      halves_[value] = {cast(value, DataType::Float16, reader), false};
    }
    return halves_[value].value;
  }

  ValueId cast(ValueId value, DataType type, const Node& beside) {
    const ValueId result = graph_.add(CastDescriptor{.type = type}, {value}, beside.origin);
    if (!graph_.constant(result)) {
      Node& added = graph_.nodes().back();
      place_(graph_, added, beside.placement.device);
      if (added.placement.backend == nullptr) {
        place_(graph_, added, {});
      }
    }
    return result;
  }

  Graph& graph_;
  const PlaceNode& place_;
  std::map<ValueId, Half> halves_;  // By the float32 value.
};

/// For each value, whether its node only moves float32 values that are all cast to float16 afterwards, and can instead
/// be given float16 for at most one new Cast.
std::vector<bool> find_moves_before_casts(const Graph& graph) {
  const auto needs_own_cast = [&](ValueId value) {
    const Node* before = graph.producer(value);
    return is_float32_value(graph, value) && !graph.constant(value) &&
           (before == nullptr || (before->descriptor.properties().moved_inputs.empty() &&
                                  !casts_between(graph, *before, DataType::Float16, DataType::Float32)));
  };
  std::vector<bool> found(graph.value_count());
  std::vector<size_t> narrowing_readers(graph.value_count());
  for (size_t position = graph.nodes().size(); position-- > 0;) {
    const Node& node = graph.nodes()[position];
    const OperationProperties properties = node.descriptor.properties();
    int64_t kept = 0;
    // Only on the host. A device fuses a Cast into the transpose before it, which saves a launch.
    const bool is_on_host = node.placement.backend != nullptr && node.placement.device == nullptr;
    bool can_narrow = is_on_host && properties.float16_safe && !properties.moved_inputs.empty();
    for (const ValueId output : node.outputs) {
      can_narrow =
          can_narrow && is_float32_value(graph, output) && narrowing_readers[output] == graph.reader_count(output);
      kept += graph.info(output).elements();
    }
    const auto is_mostly_dropped = [&](ValueId input) {
      return is_float32_value(graph, input) && graph.info(input).elements() / kMostCastElementsPerKept > kept;
    };
    const auto is_read = [&](ValueId output) { return graph.reader_count(output) > 0; };
    can_narrow = can_narrow && std::ranges::any_of(node.outputs, is_read) &&
                 std::ranges::none_of(node.inputs, is_mostly_dropped) &&
                 std::ranges::count_if(node.inputs, needs_own_cast) <= 1;
    if (can_narrow) {
      found[node.outputs[0]] = true;
    } else if (!casts_between(graph, node, DataType::Float32, DataType::Float16)) {
      continue;
    }
    for (const ValueId input : node.inputs) {
      // Another backend may move float16 more slowly, as a CPU without that arithmetic does.
      const Node* before = input != kNoValue ? graph.producer(input) : nullptr;
      if (before != nullptr && before->placement.backend == node.placement.backend) {
        ++narrowing_readers[input];
      }
    }
  }
  return found;
}

}  // namespace

HalfPrecisionMutator::HalfPrecisionMutator(PlaceNode place, DataType precision, int threads)
    : place_(std::move(place)), precision_(precision), threads_(threads) {
  if (precision != DataType::Float32 && precision != DataType::Float16 && precision != DataType::BFloat16) {
    fail(ErrorKind::InvalidArgument, "the precision is {}, but must be float32, float16 or bfloat16",
         to_string(precision));
  }
}

std::vector<Change> HalfPrecisionMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (precision_ != DataType::Float16) {
    return changes;
  }
  const auto narrow = [&](HalfRewriter& rewriter, Node& node) {
    Graph::Replacement outputs = rewriter.narrow(node);
    if (!outputs.empty()) {
      changes.push_back({"runs in float16", node.origin});
    }
    return outputs;
  };

  const std::vector<bool> is_hazard = find_float16_hazards(graph, threads_);
  HalfRewriter forwards(graph, place_);
  graph.rewrite([&](Node& node) {
    if (node.placement.backend == nullptr || !forwards.is_worth_narrowing(node)) {
      return Graph::Replacement();
    }
    if (is_hazard[node.outputs[0]]) {
      node.placement.fallbacks.push_back(
          {Fallback::Cause::NoFloat16, node.placement.backend, "float16 may be too narrow for its values"});
      return Graph::Replacement();
    }
    return narrow(forwards, node);
  });
  if (changes.empty()) {
    return changes;
  }

  const std::vector<bool> is_move_before_casts = find_moves_before_casts(graph);
  HalfRewriter backwards(graph, place_);
  graph.rewrite([&](Node& node) {
    return node.as<CastDescriptor>()               ? backwards.meet_cast(node)
           : is_move_before_casts[node.outputs[0]] ? narrow(backwards, node)
                                                   : Graph::Replacement();
  });
  return changes;
}

}  // namespace tercel
