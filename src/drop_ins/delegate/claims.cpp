#include "drop_ins/delegate/claims.h"

#include <algorithm>

#include "core/errors.h"
#include "drop_ins/litert/tensors.h"
#include "tercel/session.h"

namespace tercel::litert {
namespace {

/// Why Tercel cannot run the node, or nothing. It imports the node alone, and plans it for the file's shapes.
std::string find_obstacle(TfLiteContext& context, int index) {
  try {
    const std::span outputs = items_of(ParsedNode(context, index).node->outputs);
    const NodeModel alone = make_node_model(context, {index}, {outputs.begin(), outputs.end()});
    for (const OperatorUse& use : alone.model.operators()) {
      if (!use.supported) {
        return "Tercel lacks " + use.name;
      }
    }
    ShapeMap shapes;
    for (size_t position = 0; position < alone.inputs.size(); ++position) {
      shapes[alone.model.inputs()[position].name] = shape_of(context.tensors[alone.inputs[position]]);
    }
    try {
      Session(alone.model, {.backends = {"reference"}, .threads = 1, .log = [](std::string_view) {}}).plan(shapes);
    } catch (const Error& error) {
      // LiteRT has not inferred the shapes yet, and a file's own need not fit one another.
      if (error.kind() == ErrorKind::Unsupported) {
        throw;
      }
    }
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Claims::Claims(TfLiteContext& context) : context_(context) {
  TfLiteIntArray* plan = nullptr;
  TfLiteDelegateParams* whole = nullptr;
  int partitions = 0;
  if (context.get_execution_plan(&context, &plan) != TfLiteStatus::Ok ||
      context.preview_partitions(&context, plan, &whole, &partitions) != TfLiteStatus::Ok) {
    fail(ErrorKind::Internal, "LiteRT does not give its nodes");
  }
  // The context does not list the subgraph's outputs, but they are those of a partition that has all its nodes.
  for (const TfLiteDelegateParams& partition : std::span(whole, partitions)) {
    read_by_litert_.insert(items_of(partition.outputs).begin(), items_of(partition.outputs).end());
  }
  const auto is_fixed = [&](int index) {
    return index == kAbsentTensor || is_constant(context.tensors[index]) || constant_writers_.contains(index);
  };
  for (const int index : items_of(plan)) {
    const ParsedNode parsed(context, index);
    const std::span inputs = items_of(parsed.node->inputs);
    if (const std::string obstacle = find_obstacle(context, index); !obstacle.empty()) {
      ++declined_[text("{}: {}", parsed.name(), obstacle)];
      read_by_litert_.insert(inputs.begin(), inputs.end());
      continue;
    }
    nodes_.push_back(index);
    if (std::ranges::all_of(inputs, is_fixed)) {
      for (const int output : items_of(parsed.node->outputs)) {
        constant_writers_[output] = index;
      }
    }
  }
}

NodeModel Claims::model_of(const TfLiteDelegateParams& partition) const {
  std::vector<int> nodes(items_of(partition.nodes).begin(), items_of(partition.nodes).end());
  std::set<int> needed(nodes.begin(), nodes.end());
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const int input : items_of(ParsedNode(context_, nodes[next]).node->inputs)) {
      const auto writer = constant_writers_.find(input);
      if (writer != constant_writers_.end() && needed.insert(writer->second).second) {
        nodes.push_back(writer->second);
      }
    }
  }
  // Into the order of the file, where each node follows those that it reads.
  std::ranges::sort(nodes);
  std::vector<int> outputs;
  std::ranges::copy_if(items_of(partition.outputs), std::back_inserter(outputs), [&](int index) {
    return !constant_writers_.contains(index) || read_by_litert_.contains(index);
  });
  return make_node_model(context_, nodes, std::move(outputs));
}

}  // namespace tercel::litert
