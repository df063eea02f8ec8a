// In a decoder layer, one product gives the queries, keys and values side by side. They are split into heads, the first
// two are rotated, and the last two are written to the caches:
//
//   product ─ transpose ─ split ┬ rotate ──────────────── Attention
//                               ├ rotate ─ CacheUpdate ──┤
//                               └───────── CacheUpdate ──┘
//
// An Attention can rotate its queries as it loads them, and a CacheUpdate its new heads as it writes them. Both find
// those by strides, in the product's own rows, so only they are left.

#include <optional>
#include <utility>
#include <vector>

#include "graph/composites/attention.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/attention_layout.h"

namespace tercel {
namespace {

/// The RotaryEmbedding whose whole result the heads are, or null.
const Node* rotation_of(const Graph& graph, const HeadsView& heads, const Shape& shape) {
  const Node* rotary = graph.producer(heads.source);
  const bool matches = parameters_of<RotaryEmbeddingDescriptor>(rotary) != nullptr &&
                       graph.info(heads.source) == TensorInfo{DataType::Float32, shape} &&
                       heads.layout == dense_layout(shape, shape[1]);
  return matches ? rotary : nullptr;
}

/// Gives `fused` the rotation's inputs, and returns the heads that it rotates.
template <typename D>
HeadsView absorb_rotation(const Graph& graph, const Node& rotary, Node& fused) {
  fused.descriptor.as<D>()->interleaved = rotary.as<RotaryEmbeddingDescriptor>()->interleaved;
  fused.inputs.resize(std::max(fused.inputs.size(), D::kCosinesInput + 3), kNoValue);
  std::copy(rotary.inputs.begin() + 1, rotary.inputs.end(), fused.inputs.begin() + D::kCosinesInput);
  const Shape& shape = graph.info(rotary.inputs[0]).shape;
  return trace_heads(graph, {rotary.inputs[0], dense_layout(shape, shape[1])}, shape, false);
}

std::optional<Node> with_rotated_queries(const Graph& graph, const Node& node, const AttentionDescriptor& attention) {
  const Shape shape{attention.batch, attention.heads, attention.queries, attention.key_size};
  const Node* rotary = rotation_of(graph, {node.inputs[0], attention.layouts[0]}, shape);
  if (rotary == nullptr || node.optional_input(AttentionDescriptor::kCosinesInput) != kNoValue) {
    return std::nullopt;
  }
  Node fused = node;
  const HeadsView queries = absorb_rotation<AttentionDescriptor>(graph, *rotary, fused);
  fused.inputs[0] = queries.source;
  fused.descriptor.as<AttentionDescriptor>()->layouts[0] = queries.layout;
  return fused;
}

std::optional<Node> with_fresh_heads(const Graph& graph, const Node& node, const CacheUpdateDescriptor& update) {
  const ValueId fresh = node.optional_input(CacheUpdateDescriptor::kFreshInput);
  if (fresh == kNoValue || update.fresh_heads || update.axis != 2 || graph.info(fresh).rank() != 4 ||
      graph.info(fresh).elements() == 0) {
    return std::nullopt;
  }
  const Shape& shape = graph.info(fresh).shape;
  Node fused = node;
  HeadsView heads = trace_heads(graph, {fresh, dense_layout(shape, shape[1])}, shape, false);
  if (const Node* rotary = rotation_of(graph, heads, shape)) {
    heads = absorb_rotation<CacheUpdateDescriptor>(graph, *rotary, fused);
  }
  fused.inputs[CacheUpdateDescriptor::kFreshInput] = heads.source;
  fused.descriptor.as<CacheUpdateDescriptor>()->fresh_heads = {heads.layout, shape[2]};
  return heads.source != fresh ? std::optional(std::move(fused)) : std::nullopt;
}

}  // namespace

std::vector<Change> RotaryFusionMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<RotaryEmbeddingDescriptor>(graph) && !has_operation<CacheUpdateDescriptor>(graph)) {
    return changes;
  }
  const auto backend_of = [&](Node node) {
    place_(graph, node, {});
    return node.placement.backend;
  };
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const auto* attention = node.as<AttentionDescriptor>();
    const auto* update = node.as<CacheUpdateDescriptor>();
    std::optional<Node> fused = attention != nullptr ? with_rotated_queries(graph, node, *attention)
                                : update != nullptr  ? with_fresh_heads(graph, node, *update)
                                                     : std::nullopt;
    if (!fused || backend_of(*fused) != backend_of(node)) {
      return {};
    }
    changes.push_back(
        {attention != nullptr ? "rotates its queries" : "takes its new heads where they lie", node.origin});
    return {graph.add(std::move(fused->descriptor), std::move(fused->inputs), node.origin)};
  });
  return changes;
}

}  // namespace tercel
