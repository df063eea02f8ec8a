#include "formats/tflite/tables.h"

#include "formats/tflite/operators/qdq_adapter.h"
#include "formats/tflite/program.h"
#include "graph/custom_node.h"
#include "graph/located_error.h"
#include "tercel/sdk/scheduler.h"

namespace tercel::tflite {
namespace {

TfliteSubgraph list_tensors(const Subgraph& subgraph, ReadBudget& budget) {
  TfliteSubgraph listed{.inputs = {subgraph.inputs.begin(), subgraph.inputs.end()},
                        .outputs = {subgraph.outputs.begin(), subgraph.outputs.end()}};
  for (const TensorEntry& tensor : subgraph.tensors) {
    blame_tensor(tensor.name, [&] {
      TensorSpec spec = describe_tensor(tensor, /*is_input=*/false);
      spec.name = budget.copy(tensor.name);
      spec.quantization = stored_quantization(tensor, budget);
      listed.tensors.push_back({std::move(spec), declared_shape(tensor)});
    });
  }
  return listed;
}

TfliteSignature read_signature(const schema::SignatureDef& table, const Program& program, ReadBudget& budget) {
  const size_t subgraph = checked_index(table.subgraph_index(), program.subgraphs.size(), "subgraph");
  const auto by_name = [&](const Tables<schema::TensorMap>& entries) {
    budget.spend(entries.size());
    std::map<std::string, size_t> indices;
    for (const schema::TensorMap* entry : entries) {
      indices[budget.copy(view(entry->name()))] =
          checked_index(entry->tensor_index(), program.subgraphs[subgraph].tensors.size(), "tensor");
    }
    return indices;
  };
  return {budget.copy(view(table.signature_key())), subgraph, by_name(tables(table.inputs())),
          by_name(tables(table.outputs()))};
}

}  // namespace

TfliteTables read_tables(std::shared_ptr<const ModelFile> file) {
  const Program program = parse_program(std::move(file));
  ReadBudget budget(*program.file);
  TfliteTables result;
  for (const Subgraph& subgraph : program.subgraphs) {
    result.subgraphs.push_back(list_tensors(subgraph, budget));
  }
  for (const schema::SignatureDef* table : tables(program.model->signature_defs())) {
    result.signatures.push_back(read_signature(*table, program, budget));
  }
  return result;
}

std::optional<Tensor> read_stored_tensor(std::shared_ptr<const ModelFile> file, size_t subgraph, size_t tensor) {
  const Program program = parse_program(std::move(file));
  if (subgraph >= program.subgraphs.size() || tensor >= program.subgraphs[subgraph].tensors.size()) {
    fail(ErrorKind::InvalidArgument, "there is no tensor {} in a subgraph {}", tensor, subgraph);
  }
  const TensorEntry& entry = program.subgraphs[subgraph].tensors[tensor];
  if (!entry.constant) {
    return std::nullopt;
  }
  SerialScheduler scheduler;
  const Tensor values = to_tensor(*entry.constant->hold(nullptr, scheduler));
  return entry.holds_strings() ? program.strings->strings_of(values) : values;
}

}  // namespace tercel::tflite
