#include <algorithm>
#include <cmath>
#include <map>

#include "core/element_types.h"
#include "core/errors.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

/// Whether a constant is within float16's range. A mask of -1e9 would become infinite, and an epsilon of 1e-12 zero.
bool survives_float16(const Constant& constant) {
  float largest = 0;
  for (const float value : elements_as<float>(*constant.read())) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}

class HalfRewriter {
 public:
  HalfRewriter(Graph& graph, const PlaceNode& place) : graph_(graph), place_(place) {}

  Graph::Replacement narrow(Node& node) {
    if (node.placement.backend == nullptr || !is_worth_narrowing(node)) {
      return {};
    }
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      input = is_float32(input) ? half_of(input, node) : input;
    }
    Graph::Replacement outputs = graph_.add_node(node.descriptor, std::move(inputs), node.origin);
    Node& narrowed = graph_.nodes().back();
    Answer answer = node.placement.backend->offer(graph_, narrowed, {});
    if (const auto* refusal = std::get_if<Refusal>(&answer)) {
      node.placement.fallbacks.push_back({Fallback::Cause::NoFloat16, node.placement.backend, refusal->reason});
      return {};  // Nothing reads the new nodes, so they go.
    }
    narrowed.placement = node.placement;
    narrowed.placement.offer = std::get<Offer>(std::move(answer));
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (is_float32(node.outputs[index])) {
        const ValueId half = std::exchange(outputs[index], cast(outputs[index], DataType::Float32, node));
        halves_[outputs[index]] = {half, true};
      }
    }
    return outputs;
  }

 private:
  struct Half {
    ValueId value;
    bool is_exact;  // The float32 value was cast from this one, and not the other way round.
  };

  bool is_float32(ValueId value) const { return value != kNoValue && graph_.info(value).type == DataType::Float32; }

  bool is_worth_narrowing(const Node& node) const {
    if (node.descriptor.epilogue() != nullptr && node.descriptor.properties().float16_safe) {
      return is_float32(node.inputs[0]) && !std::ranges::all_of(node.inputs, [&](ValueId input) {
               return input == kNoValue || graph_.info(input).elements() == 0 || graph_.constant(input);
             });
    }
    const auto is_half_already = [&](ValueId input) { return halves_.contains(input) && halves_.at(input).is_exact; };
    const auto loses_little = [&](ValueId input) {
      return !is_float32(input) || is_half_already(input) ||
             (graph_.constant(input) && survives_float16(*graph_.constant(input)));
    };
    return node.descriptor.properties().float16_safe && std::ranges::any_of(node.inputs, is_half_already) &&
           std::ranges::all_of(node.inputs, loses_little);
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

}  // namespace

HalfPrecisionMutator::HalfPrecisionMutator(PlaceNode place, DataType precision)
    : place_(std::move(place)), precision_(precision) {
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
  HalfRewriter rewriter(graph, place_);
  graph.rewrite([&](Node& node) {
    Graph::Replacement outputs = rewriter.narrow(node);
    if (!outputs.empty()) {
      changes.push_back({"runs in float16", node.origin});
    }
    return outputs;
  });
  return changes;
}

}  // namespace tercel
