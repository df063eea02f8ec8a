// Folds channel shuffles into weights. A convolution does not care in which order its input channels come, if its
// weights are in the same order. So a shuffle need not move anything: it is enough to know where each channel lies.
//
// That knowledge, a value's "sources", passes through concatenations and splits of the channels, and through depthwise
// layers. For example, ShuffleNet V2 joins a and b, interleaves them, and splits the result in two:
//
//   a0 a1 a2 a3 | b0 b1 b2 b3   ->   a0 b0 a1 b1 | a2 b2 a3 b3
//
// The layer that reads the second half gets a2 a3 b2 b3, which is two runs. The first half is only passed on, and is
// not touched until a later block's layer reads some of it.

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

struct ChannelSource {
  ValueId value;
  int64_t channel;

  auto operator<=>(const ChannelSource&) const = default;
};

using Sources = std::vector<ChannelSource>;

/// reshape(transpose(reshape(input))), which swaps the groups of the channels with the channels of a group.
struct Shuffle {
  ValueId input;
  int64_t groups;
};

std::optional<Shuffle> find_shuffle(const Graph& graph, const Node& node) {
  const Node* swap = node.as<ReshapeDescriptor>() ? private_producer(graph, node.inputs[0]) : nullptr;
  const auto* transpose = parameters_of<TransposeDescriptor>(swap);
  const Node* grouping = transpose != nullptr ? private_producer(graph, swap->inputs[0]) : nullptr;
  if (parameters_of<ReshapeDescriptor>(grouping) == nullptr || node.placement.device != nullptr) {
    return std::nullopt;
  }
  const TensorInfo& input = graph.info(grouping->inputs[0]);
  const Shape& grouped = graph.info(swap->inputs[0]).shape;
  const size_t rank = grouped.size();
  if (input != graph.info(node.outputs[0]) || rank < 2 || grouped[rank - 2] * grouped[rank - 1] != input.channels()) {
    return std::nullopt;
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    if (transpose->dim_mappings[axis] != (axis + 2 < rank ? axis : 2 * rank - 3 - axis)) {
      return std::nullopt;
    }
  }
  return Shuffle{grouping->inputs[0], grouped[rank - 2]};
}

bool joins_channels(const Graph& graph, const Node* node) {
  const auto* concat = parameters_of<ConcatDescriptor>(node);
  return concat != nullptr && concat->axis + 1 == graph.info(node->outputs[0]).rank();
}

bool parts_channels(const Graph& graph, const Node& node) {
  const auto* split = node.as<SplitDescriptor>();
  const std::optional<size_t> axis = split != nullptr ? split->axis : sliced_axis(graph, node);
  return axis && *axis + 1 == graph.info(node.inputs[0]).rank();
}

/// The groups of a float convolution on the host whose other inputs are constants, or else 0.
int64_t groups_of_plain_layer(const Graph& graph, const Node& node) {
  const auto* layer = node.as<ConvolutionDescriptor>();
  if (layer == nullptr || layer->quantized || node.placement.device != nullptr || !graph.constant(node.inputs[1])) {
    return 0;
  }
  const ValueId bias = node.optional_input(Epilogue::kBiasInput);
  const int64_t channels = graph.info(node.inputs[0]).channels();
  const bool is_depthwise = layer->groups == channels && graph.info(node.outputs[0]).channels() == channels &&
                            node.inputs.size() <= Epilogue::kResidualInput &&
                            (bias == kNoValue || graph.constant(bias));
  return layer->groups == 1 || is_depthwise ? layer->groups : 0;
}

/// For each value, whether anything needs its channels in their true order.
std::vector<bool> find_ordered_values(const Graph& graph) {
  std::vector<bool> is_ordered(graph.value_count());
  for (const ValueId output : graph.outputs()) {
    is_ordered[output] = true;
  }
  std::vector<bool> is_inside_shuffle(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool passes_order_on = std::ranges::any_of(node->outputs, [&](ValueId value) { return is_ordered[value]; });
    if (const std::optional<Shuffle> shuffle = find_shuffle(graph, *node)) {
      is_ordered[shuffle->input] = is_ordered[shuffle->input] || passes_order_on;
      is_inside_shuffle[graph.producer(node->inputs[0])->inputs[0]] = true;
      continue;
    }
    const int64_t groups = groups_of_plain_layer(graph, *node);
    const bool takes_all = is_inside_shuffle[node->outputs[0]] || (joins_channels(graph, &*node) && !passes_order_on);
    const bool takes_first = groups == 1 || ((groups > 1 || parts_channels(graph, *node)) && !passes_order_on);
    for (size_t index = takes_first ? 1 : 0; index < node->inputs.size() && !takes_all; ++index) {
      if (node->inputs[index] != kNoValue) {
        is_ordered[node->inputs[index]] = true;
      }
    }
  }
  return is_ordered;
}

class ShuffleFolder {
 public:
  ShuffleFolder(Graph& graph, const PlaceNode& place)
      : graph_(graph), place_(place), is_ordered_(find_ordered_values(graph)) {}

  /// Returns whether the node is a shuffle, which nothing will read any longer.
  bool visit(Node& node) {
    if (const std::optional<Shuffle> shuffle = find_shuffle(graph_, node); shuffle && !is_ordered_[node.outputs[0]]) {
      const Sources before = sources_of(shuffle->input);
      Sources& after = moved_[node.outputs[0]];
      for (int64_t channel = 0; channel < std::ssize(before); ++channel) {
        after.push_back(
            before[channel % shuffle->groups * (std::ssize(before) / shuffle->groups) + channel / shuffle->groups]);
      }
      return true;
    }
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return moved_.contains(input); })) {
      return false;
    }
    if (joins_channels(graph_, &node)) {
      moved_[node.outputs[0]] = joined(node);
    } else if (parts_channels(graph_, node)) {
      part(node);
    } else if (node.as<ConvolutionDescriptor>()) {
      reorder(node);
    }
    return false;
  }

 private:
  Sources joined(const Node& concat) const {
    Sources all;
    for (const ValueId input : concat.inputs) {
      std::ranges::copy(own_sources(input), std::back_inserter(all));
    }
    return all;
  }

  Sources own_sources(ValueId value) const {
    if (const auto known = moved_.find(value); known != moved_.end()) {
      return known->second;
    }
    Sources own;
    for (int64_t channel = 0; channel < graph_.info(value).channels(); ++channel) {
      own.push_back({value, channel});
    }
    return own;
  }

  /// Looks into a concatenation, which then need not be made.
  Sources sources_of(ValueId value) const {
    const Node* producer = graph_.producer(value);
    return joins_channels(graph_, producer) ? joined(*producer) : own_sources(value);
  }

  void part(const Node& node) {
    const Sources whole = own_sources(node.inputs[0]);
    const auto* slice = node.as<SliceDescriptor>();
    auto next = whole.begin() + (slice != nullptr ? slice->starts.back() : 0);
    for (const ValueId output : node.outputs) {
      moved_[output].assign(next, next + graph_.info(output).channels());
      next += graph_.info(output).channels();
    }
  }

  /// Gives a layer its channels in the order in which they lie.
  void reorder(Node& layer) {
    const Sources sources = own_sources(layer.inputs[0]);
    std::vector<int64_t> order(sources.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t channel) { return sources[channel]; });
    const ValueId indices = graph_.add_literal({DataType::Int64, {std::ssize(order)}}, order.data());
    const auto reorder_input = [&](size_t input, size_t axis) {
      layer.inputs[input] = graph_.add(GatherDescriptor{.axis = axis}, {layer.inputs[input], indices}, layer.origin);
    };
    if (layer.as<ConvolutionDescriptor>()->groups == 1) {
      reorder_input(1, graph_.info(layer.inputs[1]).rank() - 1);
    } else {
      Sources& outputs = moved_[layer.outputs[0]] = sources;
      for (int64_t place = 0; place < std::ssize(order); ++place) {
        outputs[order[place]] = {layer.outputs[0], place};
      }
      for (size_t input = 1; input < layer.inputs.size(); ++input) {
        reorder_input(input, 0);
      }
    }
    Sources sorted = sources;
    std::ranges::sort(sorted);
    layer.inputs[0] = collect(sorted, layer.origin);
  }

  /// The concatenation of the runs in which the channels lie.
  ValueId collect(const Sources& sorted, const Origin& origin) {
    if (const auto known = collected_.find(sorted); known != collected_.end()) {
      return known->second;
    }
    const size_t first_new_node = graph_.nodes().size();
    std::vector<ValueId> runs;
    for (auto first = sorted.begin(); first != sorted.end();) {
      const Shape whole = graph_.info(first->value).shape;
      SliceDescriptor run{.starts = Shape(whole.size(), 0), .steps = Shape(whole.size(), 1), .shape = whole};
      auto end = first;
      while (end != sorted.end() && *end == ChannelSource{first->value, first->channel + (end - first)}) {
        ++end;
      }
      run.starts.back() = first->channel;
      run.shape.back() = end - first;
      runs.push_back(run.shape == whole ? first->value : graph_.add(run, {first->value}, origin));
      first = end;
    }
    const ConcatDescriptor along_channels{.axis = graph_.info(runs[0]).rank() - 1};
    const ValueId all = runs.size() == 1 ? runs[0] : graph_.add(along_channels, runs, origin);
    for (Node& added : graph_.nodes().subspan(first_new_node)) {
      place_(graph_, added, Whereabouts(nullptr));
    }
    return collected_[sorted] = all;
  }

  Graph& graph_;
  const PlaceNode& place_;
  std::vector<bool> is_ordered_;
  std::unordered_map<ValueId, Sources> moved_;  // The values whose channels do not lie in their own order.
  std::map<Sources, ValueId> collected_;
};

}  // namespace

std::vector<Change> ChannelShuffleMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!graph.folds_constants() ||
      std::ranges::none_of(graph.nodes(), [&](const Node& node) { return find_shuffle(graph, node).has_value(); })) {
    return changes;
  }
  ShuffleFolder folder(graph, place_);
  graph.rewrite([&](Node& node) {
    if (folder.visit(node)) {
      changes.push_back({"folded into the weights after it", node.origin});
    }
    return Graph::Replacement();
  });
  return changes;
}

}  // namespace tercel
