// A model that is planned for a range of lengths (graph/growing_length.h) pads each cache on the way in, appends to
// it, and crops it on the way out. That is three copies. This merges them into one CacheUpdate, from the caller's past
// to the caller's present, and has attention read the present where it lies:
//
//   past ─ pad ─ append ─┬─ crop ─▶ present           past ─ append ─┬─▶ present
//                        └─ Attention                                └─ Attention, by the present's pitch

#include <optional>
#include <unordered_map>

#include "graph/axes.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

using Update = CacheUpdateDescriptor;

bool has_any(const Node& node, std::initializer_list<size_t> inputs) {
  return std::ranges::any_of(inputs, [&](size_t input) { return node.optional_input(input) != kNoValue; });
}

/// Whether the node is a CacheUpdate that writes all of its output.
bool fills_capacity(const Node* node) {
  return parameters_of<Update>(node) != nullptr &&
         !has_any(*node, {Update::kOutputLengthInput, Update::kOutputPitchInput});
}

std::vector<ValueId> with_input(std::vector<ValueId> inputs, size_t index, ValueId value) {
  inputs.resize(std::max(inputs.size(), index + 1), kNoValue);
  inputs[index] = value;
  return inputs;
}

/// An update of a padded copy becomes one of the original.
ValueId without_padded_copy(Graph& graph, const Node& node) {
  const auto* update = node.as<Update>();
  const Node* pad = update != nullptr ? graph.producer(node.inputs[0]) : nullptr;
  if (!fills_capacity(pad) || has_any(*pad, {Update::kFreshInput}) ||
      has_any(node, {Update::kCacheLengthInput, Update::kCachePitchInput}) ||
      graph.info(pad->inputs[0]) != graph.info(node.inputs[0]) || pad->as<Update>()->axis != update->axis ||
      pad->as<Update>()->fill != update->fill) {
    return kNoValue;
  }
  std::vector<ValueId> inputs = node.inputs;
  for (const size_t input : {size_t{0}, Update::kCacheLengthInput, Update::kCachePitchInput}) {
    inputs = with_input(std::move(inputs), input, pad->optional_input(input));
  }
  return graph.add(*update, std::move(inputs), node.origin);
}

/// Whether an Attention reads this input as whole heads of the cache, and stops at a length.
bool can_take_pitch(const Graph& graph, const Node& node, size_t input, size_t axis) {
  const auto* attention = node.as<AttentionDescriptor>();
  if (attention == nullptr || (input != 1 && input != 2) || !has_any(node, {AttentionDescriptor::kLengthsInput})) {
    return false;
  }
  const AroundAxis cache = around_axis(graph.info(node.inputs[input]).shape, axis);
  const HeadLayout& layout = attention->layouts[input];
  const int64_t head = cache.extent * cache.inner;
  return attention->keys == cache.extent && layout.offset == 0 && layout.row_stride == cache.inner &&
         (input == 1 ? attention->key_size : attention->value_size) == cache.inner && layout.batch_stride % head == 0 &&
         layout.head_stride % head == 0;
}

/// The crop that takes a padded cache out of the model.
struct Crop {
  ValueId output;
  ValueId length;
  ValueId pitch;
  std::optional<Node> length_source;  ///< It may come after the cache's update, and is then repeated before it.
};

/// By the padded value: those that nothing else reads but attention that can do with the cropped one.
std::unordered_map<ValueId, Crop> mergeable_crops(const Graph& graph) {
  std::unordered_map<ValueId, Crop> crops;
  const auto is_given = [&](ValueId value) { return graph.producer(value) == nullptr; };
  for (const Node& node : graph.nodes()) {
    if (node.as<Update>() == nullptr || !has_any(node, {Update::kOutputPitchInput}) ||
        has_any(node, {Update::kFreshInput, Update::kCachePitchInput})) {
      continue;
    }
    const Node* update = graph.producer(node.inputs[0]);
    const ValueId length = node.inputs[Update::kOutputLengthInput];
    if (!fills_capacity(update) || update->as<Update>()->axis != node.as<Update>()->axis || length == kNoValue ||
        graph.info(node.inputs[0]) != graph.info(node.outputs[0]) || node.inputs[Update::kCacheLengthInput] != length ||
        !is_given(node.inputs[Update::kOutputPitchInput])) {
      continue;
    }
    if (const Node* source = graph.producer(length);
        source == nullptr || std::ranges::all_of(source->inputs, is_given)) {
      crops.emplace(node.inputs[0], Crop{node.outputs[0], length, node.inputs[Update::kOutputPitchInput],
                                         source != nullptr ? std::optional(*source) : std::nullopt});
    }
  }
  for (const Node& node : graph.nodes()) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const auto crop = crops.find(node.inputs[input]);
      if (crop != crops.end() && node.outputs[0] != crop->second.output &&
          !can_take_pitch(graph, node, input, graph.producer(crop->first)->as<Update>()->axis)) {
        crops.erase(crop);
      }
    }
  }
  for (const ValueId output : graph.outputs()) {
    crops.erase(output);
  }
  return crops;
}

void merge_crops(Graph& graph, std::vector<Change>& changes) {
  const std::unordered_map<ValueId, Crop> crops = mergeable_crops(graph);
  std::unordered_map<ValueId, ValueId> pitches;  // Of the merged updates.
  std::unordered_map<ValueId, ValueId> lengths;  // Those that are computed, as they are now.
  graph.rewrite([&](Node& node) -> Graph::Replacement {
    if (const auto found = crops.find(node.outputs[0]); found != crops.end()) {
      const Crop& crop = found->second;
      const auto [length, is_new] = lengths.try_emplace(crop.length, crop.length);
      if (is_new && crop.length_source) {
        length->second = graph.add(crop.length_source->descriptor, crop.length_source->inputs, node.origin);
      }
      std::vector<ValueId> inputs = with_input(node.inputs, Update::kOutputLengthInput, length->second);
      inputs = with_input(std::move(inputs), Update::kOutputPitchInput, crop.pitch);
      const ValueId merged = graph.add(node.descriptor, std::move(inputs), node.origin);
      pitches[merged] = crop.pitch;
      changes.push_back({"writes the present directly", node.origin});
      return {merged};
    }
    if (node.as<Update>() != nullptr && pitches.contains(node.inputs[0])) {
      return {node.inputs[0]};
    }
    for (size_t input = 1; input <= 2 && node.as<AttentionDescriptor>() != nullptr; ++input) {
      if (const auto pitch = pitches.find(node.inputs[input]); pitch != pitches.end()) {
        node.inputs = with_input(node.inputs, AttentionDescriptor::kKeyPitchInput + input - 1, pitch->second);
      }
    }
    lengths.try_emplace(node.outputs[0], node.outputs[0]);
    return {};
  });
}

}  // namespace

std::vector<Change> CacheMergingMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<Update>(graph)) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const ValueId direct = without_padded_copy(graph, node);
    if (direct == kNoValue) {
      return {};
    }
    changes.push_back({"reads the past directly", node.origin});
    return {direct};
  });
  merge_crops(graph, changes);
  return changes;
}

}  // namespace tercel
