// Slice hoisting. A transformer that classifies keeps one token of its last block's result, and one that generates
// keeps the last. Matrix products, normalisations and elementwise nodes treat each row (token) on its own, so the slice
// can move ahead of them, as far as the last attention, which then computes only those queries.
//
// A backward pass finds the values of which all readers want the same rows. A forward pass builds the narrow nodes.

#include <map>

#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

/// A range along one axis, which is not the last.
struct RowRange {
  size_t axis;
  int64_t start;
  int64_t count;

  bool operator==(const RowRange&) const = default;
};

/// What the node takes of its first input, if it is a slice or a gather that only picks rows.
std::optional<RowRange> picked_rows(const Graph& graph, const Node& node) {
  if (const auto* gather = node.as<GatherDescriptor>()) {
    const Shape& shape = graph.info(node.inputs[0]).shape;
    if (gather->axis + 1 == shape.size() || !graph.constant(node.inputs[1]) ||
        graph.info(node.inputs[1]).elements() != 1 || shape[gather->axis] == 1) {
      return std::nullopt;
    }
    const int64_t extent = shape[gather->axis];
    const int64_t index = read_constant<int64_t>(graph, node.inputs[1])[0];
    return index >= -extent && index < extent ? std::optional(RowRange{gather->axis, (index + extent) % extent, 1})
                                              : std::nullopt;
  }
  const std::optional<size_t> axis = sliced_axis(graph, node);
  const auto* slice = node.as<SliceDescriptor>();
  return axis && *axis + 1 < slice->shape.size()
             ? std::optional(RowRange{*axis, slice->starts[*axis], slice->shape[*axis]})
             : std::nullopt;
}

/// Whether an Attention of only these queries can say where they stand.
bool can_place_queries(const Node& node, const AttentionDescriptor& attention, const RowRange& rows) {
  const bool follows_lengths = !attention.window.is_open() && !attention.window.first_position &&
                               node.optional_input(AttentionDescriptor::kLengthsInput) != kNoValue;
  return node.optional_input(AttentionDescriptor::kCosinesInput) == kNoValue &&
         (!follows_lengths || rows.start + rows.count == attention.queries);
}

/// If the node can compute some rows of its output alone: the inputs of which it then needs the same rows.
std::optional<InputSet> inputs_by_row(const Graph& graph, const Node& node, const RowRange& rows) {
  const size_t axis = rows.axis;
  const Shape& output = graph.info(node.outputs[0]).shape;
  // Comparisons, selects and casts are left whole, since slicing their operands costs more than they do.
  if (node.descriptor.properties().elementwise && graph.info(node.inputs[0]).type == graph.info(node.outputs[0]).type) {
    InputSet inputs;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (graph.info(node.inputs[index]).shape[axis] != 1) {
        inputs.insert(index);
      }
    }
    return inputs;
  }
  if (is_product_by_matrix(graph, node)) {
    return InputSet{0, Epilogue::kResidualInput};
  }
  if (const auto* normalize = node.as<NormalizeDescriptor>(); normalize != nullptr && !normalize->axes[axis]) {
    return InputSet{0};
  }
  if (const auto* attention = node.as<AttentionDescriptor>();
      attention != nullptr && attention->output_order[axis] == 2 && can_place_queries(node, *attention, rows)) {
    return InputSet{};  // Its layouts can say where the queries start.
  }
  if (!node.as<ReshapeDescriptor>()) {
    return std::nullopt;
  }
  const Shape& input = graph.info(node.inputs[0]).shape;
  const bool keeps_axis =
      axis + 1 < input.size() && std::equal(output.begin(), output.begin() + axis + 1, input.begin());
  return keeps_axis ? std::optional(InputSet{0}) : std::nullopt;
}

/// The rows to compute of each value whose readers all want the same ones.
std::map<ValueId, RowRange> wanted_rows(const Graph& graph) {
  struct Demand {
    RowRange rows;
    size_t readers = 0;
  };
  std::map<ValueId, Demand> demands;
  const auto ask = [&](ValueId value, const RowRange& rows) {
    Demand& demand = demands.try_emplace(value, Demand{rows}).first->second;
    demand.readers += demand.rows == rows ? 1 : 0;
  };
  std::map<ValueId, RowRange> wanted;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (const std::optional<RowRange> rows = picked_rows(graph, *node)) {
      ask(node->inputs[0], *rows);
    }
    const auto found = demands.find(node->outputs[0]);
    if (found == demands.end() || found->second.readers != graph.reader_count(found->first)) {
      continue;
    }
    const RowRange rows = found->second.rows;
    if (const std::optional<InputSet> inputs = inputs_by_row(graph, *node, rows)) {
      wanted.emplace(found->first, rows);
      for (size_t index = 0; index < node->inputs.size(); ++index) {
        if (inputs->contains(index) && node->inputs[index] != kNoValue) {
          ask(node->inputs[index], rows);
        }
      }
    }
  }
  return wanted;
}

Descriptor for_rows(Descriptor descriptor, const RowRange& rows) {
  if (auto* reshape = descriptor.as<ReshapeDescriptor>()) {
    reshape->shape[rows.axis] = rows.count;
  } else if (auto* attention = descriptor.as<AttentionDescriptor>()) {
    KeyWindow& window = attention->window;
    if (!window.is_open() && (window.first_position || rows.start + rows.count != attention->queries)) {
      window.first_position = window.first_position.value_or(attention->keys - attention->queries) + rows.start;
    }
    attention->queries = rows.count;
    for (const size_t input : {size_t{0}, AttentionDescriptor::kMaskInput}) {
      attention->layouts[input].offset += rows.start * attention->layouts[input].row_stride;
    }
  }
  return descriptor;
}

ValueId add_slice(Graph& graph, ValueId value, const RowRange& rows, const Origin& origin) {
  const Shape& shape = graph.info(value).shape;
  SliceDescriptor slice{.starts = Shape(shape.size(), 0), .steps = Shape(shape.size(), 1), .shape = shape};
  slice.starts[rows.axis] = rows.start;
  slice.shape[rows.axis] = rows.count;
  return graph.add(slice, {value}, origin);
}

}  // namespace

std::vector<Change> UnusedRowsMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  const std::map<ValueId, RowRange> wanted = wanted_rows(graph);
  if (wanted.empty()) {
    return changes;
  }
  // The narrow nodes are added beside the whole ones. Replacing the slice or gather then leaves the whole ones unread.
  std::map<ValueId, ValueId> narrowed;
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const ValueId output = node.outputs[0];
    if (const auto rows = wanted.find(output); rows != wanted.end()) {
      const InputSet by_row = inputs_by_row(graph, node, rows->second).value_or(InputSet());
      std::vector<ValueId> inputs = node.inputs;
      for (size_t index = 0; index < inputs.size(); ++index) {
        if (ValueId& input = inputs[index]; by_row.contains(index) && input != kNoValue) {
          input = narrowed.contains(input) ? narrowed[input] : add_slice(graph, input, rows->second, node.origin);
        }
      }
      narrowed[output] = graph.add(for_rows(node.descriptor, rows->second), std::move(inputs), node.origin);
      changes.push_back({"computes only the rows that are used", node.origin});
      return {};
    }
    const auto picked = narrowed.find(node.optional_input(0));
    if (picked == narrowed.end()) {
      return {};
    }
    return {with_shape(graph, picked->second, graph.info(output).shape, node.origin)};
  });
  return changes;
}

}  // namespace tercel
