// Attention works on [batch, heads, positions, size], but the layers around it on [batch, positions, heads * size].
// So each operand comes through a reshape and a transpose, and often a slice of one fused projection or a broadcast
// of shared heads; and the result goes back through a transpose. Each of those would copy a tensor.
//
// An Attention finds each operand by an offset and strides (`HeadLayout`), and can write its axes in any order, so it
// needs none of them. With 4 heads of 6, and x of [2, 5, 72], the keys
//
//   transpose(reshape(x[:, :, 24:48], [2, 5, 4, 6]), {0, 2, 1, 3})
//
// become x itself, at offset 24, with strides of 360 for the batch, 6 for a head and 72 for a row.

#include "mutators/patterns/attention_layout.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/strided_view.h"

namespace tercel {

HeadsView trace_heads(const Graph& graph, const HeadsView& heads, const Shape& shape, bool through_factors) {
  for (int depth = StridedView::kMaxDepth; depth > 0; --depth) {
    StridedView view = StridedView::traced(graph, heads.source, through_factors, depth);
    if (view.source() == heads.source) {
      break;
    }
    const float factor = heads.factor * view.factor();
    const bool fits = (view.factor() == 1 || is_moderate(factor)) && view.select_heads(heads.layout, shape);
    if (const std::optional<HeadLayout> layout = fits ? view.head_layout() : std::nullopt) {
      return {view.source(), *layout, factor};
    }
  }
  return heads;
}

namespace {

/// Makes an input the furthest value before it that strides can reach. A factor on the queries or the keys joins the
/// scale. Returns whether anything changed.
bool absorb_views(const Graph& graph, AttentionDescriptor& attention, size_t index, ValueId& input) {
  const std::array rows{attention.queries, attention.keys, attention.keys, attention.queries};
  const std::array columns{attention.key_size, attention.key_size, attention.value_size, attention.keys};
  const Shape heads{attention.batch, attention.heads, rows[index], columns[index]};
  const HeadsView view = trace_heads(graph, {input, attention.layouts[index], attention.scale}, heads, index < 2);
  attention.layouts[index] = view.layout;
  attention.scale = view.factor;
  return std::exchange(input, view.source) != view.source;
}

/// The same Attention, on what its operands are views of. kNoValue if they are no views.
ValueId with_strided_inputs(Graph& graph, const Node& node) {
  AttentionDescriptor attention = *node.as<AttentionDescriptor>();
  std::vector<ValueId> inputs = node.inputs;
  bool has_changed = false;
  for (size_t index = 0; index < std::min(inputs.size(), AttentionDescriptor::kMaskInput + 1); ++index) {
    // A pitch is of the dense tensor that it came with.
    const bool has_pitch = (index == 1 && node.optional_input(AttentionDescriptor::kKeyPitchInput) != kNoValue) ||
                           (index == 2 && node.optional_input(AttentionDescriptor::kValuePitchInput) != kNoValue);
    has_changed |= inputs[index] != kNoValue && !has_pitch && absorb_views(graph, attention, index, inputs[index]);
  }
  return has_changed ? graph.add(attention, std::move(inputs), node.origin) : kNoValue;
}

/// transpose(reshape(attention)), as an Attention that writes its elements in that order. Otherwise kNoValue.
ValueId with_transposed_output(Graph& graph, const Node& transpose) {
  const Node* before = private_producer(graph, transpose.inputs[0]);
  // A reshape that this mutator has just put after an Attention is not yet counted as its reader.
  while (parameters_of<ReshapeDescriptor>(before) != nullptr && graph.reader_count(before->inputs[0]) <= 1) {
    before = graph.producer(before->inputs[0]);
  }
  const auto* attention = parameters_of<AttentionDescriptor>(before);
  if (attention == nullptr) {
    return kNoValue;
  }
  StridedView wanted = StridedView::traced(graph, transpose.inputs[0]);
  wanted.transpose(transpose.as<TransposeDescriptor>()->dim_mappings);
  const Shape flat{element_count(wanted.shape()), 1};
  wanted.reshape(flat);
  // Heads within positions; positions before the batch, as PyTorch's own module has them; or heads first.
  for (const PermutationVector& order :
       {PermutationVector{0, 2, 1, 3}, PermutationVector{2, 0, 1, 3}, PermutationVector{0, 1, 2, 3}}) {
    StridedView written(graph, before->outputs[0]);
    written.transpose(attention->output_order.inverse().then(order));
    if (written.reshape(flat) && written == wanted) {
      AttentionDescriptor reordered = *attention;
      reordered.output_order = order;
      return graph.add(reordered, before->inputs, Origin(before->origin));
    }
  }
  return kNoValue;
}

}  // namespace

std::vector<Change> AttentionLayoutMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<AttentionDescriptor>(graph)) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const bool is_attention = node.descriptor.is<AttentionDescriptor>();
    const ValueId attention = is_attention                     ? with_strided_inputs(graph, node)
                              : node.as<TransposeDescriptor>() ? with_transposed_output(graph, node)
                                                               : kNoValue;
    if (attention == kNoValue) {
      return {};
    }
    changes.push_back(
        {is_attention ? "reads its operands by strides" : "left to the attention before it", node.origin});
    return {with_shape(graph, attention, graph.info(node.outputs[0]).shape, node.origin)};
  });
  return changes;
}

}  // namespace tercel
