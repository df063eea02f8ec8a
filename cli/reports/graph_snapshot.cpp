#include "reports/graph_snapshot.h"

#include <algorithm>

#include <fmt/format.h>

#include "tercel/sdk/mutator.h"

namespace tercel::cli {
namespace {

/// For each node, the bytes of the intermediate tensors that are live while it runs. A tensor is live from the first
/// node that touches it, or any view of it, to the last.
std::vector<size_t> live_bytes_of(const Graph& graph) {
  struct Use {
    size_t first = SIZE_MAX;
    size_t last = 0;
  };
  std::vector<Use> uses(graph.value_count());
  for (size_t step = 0; step < graph.nodes().size(); ++step) {
    const Node& node = graph.nodes()[step];
    for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
      for (ValueId value : *values) {
        while (value != kNoValue && graph.sub_tensor(value)) {
          value = graph.sub_tensor(value).value_or(SubTensor()).parent;
        }
        if (value != kNoValue && !node.is_view && graph.producer(value) != nullptr) {
          uses[value] = {std::min(uses[value].first, step), step};
        }
      }
    }
  }
  for (const ValueId output : graph.outputs()) {
    uses[output] = {};  // The caller's memory.
  }
  std::vector<size_t> live(graph.nodes().size());
  for (ValueId value = 0; value < uses.size(); ++value) {
    for (size_t step = uses[value].first; step <= uses[value].last; ++step) {
      live[step] += graph.info(value).bytes();
    }
  }
  return live;
}

class SnapshotRecorder final : public IGraphMutator {
 public:
  SnapshotRecorder(MutatorStage stage, GraphSnapshot& snapshot) : stage_(stage), snapshot_(snapshot) {}

  std::string_view name() const override { return "SnapshotRecorder"; }
  MutatorStage stage() const override { return stage_; }

  std::vector<Change> mutate(Graph& graph) const override {
    const size_t first = snapshot_.size();
    const std::vector<size_t> live = live_bytes_of(graph);
    for (const Node& node : graph.nodes()) {
      const Placement& placement = node.placement;
      const TensorInfo& output = graph.info(node.outputs[0]);
      NodeSnapshot recorded{
          .op = std::string(placement.transfer == Transfer::Upload     ? "Upload"
                            : placement.transfer == Transfer::Download ? "Download"
                                                                       : node.descriptor.name()),
          .name = std::string(node.origin.name),
          .place = node.is_view ? "view"
                   : placement.backend == nullptr
                       ? ""
                       : fmt::format("{}, {}", placement.backend->name(), placement.offer.method),
          .output = output,
          .input_type = node.optional_input(0) != kNoValue ? graph.info(node.inputs[0]).type : output.type,
          .is_view = node.is_view,
          .live_bytes = live[snapshot_.size() - first] + placement.offer.scratch_bytes};
      for (const ValueId input : node.inputs) {
        if (const Node* source = input != kNoValue ? graph.producer(input) : nullptr) {
          recorded.sources.push_back(first + static_cast<size_t>(source - graph.nodes().data()));
        }
      }
      snapshot_.push_back(std::move(recorded));
    }
    return {};
  }

 private:
  MutatorStage stage_;
  GraphSnapshot& snapshot_;
};

/// Graphviz reads both backslashes and HTML's entities in a label.
std::string dot_text(std::string_view words) {
  std::string escaped;
  for (const char letter : printable(words)) {
    escaped += letter == '&'                     ? "&amp;"
               : letter == '"' || letter == '\\' ? std::string{'\\', letter}
                                                 : std::string{letter};
  }
  return escaped;
}

std::string cluster_of(const GraphSnapshot& snapshot, std::string_view id, std::string_view title) {
  std::string dot = fmt::format("  subgraph cluster_{} {{\n    label=\"{}: {} nodes\";\n", id, title, snapshot.size());
  for (size_t index = 0; index < snapshot.size(); ++index) {
    const NodeSnapshot& node = snapshot[index];
    dot += fmt::format("    {}{} [label=\"{} {} {}\\n{}\\n{}\"{}];\n", id, index, node.op, to_string(node.output.type),
                       to_string(node.output.shape), dot_text(node.name), dot_text(node.place),
                       node.is_view ? ", style=dashed" : "");
    for (const size_t source : node.sources) {
      dot += fmt::format("    {0}{1} -> {0}{2};\n", id, source, index);
    }
  }
  return dot + "  }\n";
}

}  // namespace

SessionOptions with_snapshot(SessionOptions options, SnapshotStage stage, GraphSnapshot& snapshot) {
  if (stage == SnapshotStage::Imported) {
    // To see the graph as imported, disable every mutator but the first, ConstantFolding, which is part of importing.
    // The reference backend takes any graph.
    options = {.backends = {"reference"}, .disabled_mutators = mutator_names(), .float_io = options.float_io};
    options.disabled_mutators.erase(options.disabled_mutators.begin());
  }
  options.custom_mutators.push_back(std::make_shared<SnapshotRecorder>(
      stage == SnapshotStage::Imported ? MutatorStage::Ir : MutatorStage::Backend, snapshot));
  return options;
}

std::string dot_of(const GraphSnapshot& before, const GraphSnapshot& after) {
  return "digraph model {\n  node [shape=box, fontname=sans];\n" + cluster_of(before, "before", "Before the mutators") +
         cluster_of(after, "after", "After the mutators") + "}\n";
}

}  // namespace tercel::cli
