#include "formats/tflite/tflite_model.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.h"
#include "formats/advice.h"
#include "formats/tflite/operators/qdq_adapter.h"
#include "formats/tflite/tflite_node.h"
#include "graph/carriers.h"

namespace tercel::tflite {
namespace {

/// Describes a model's inputs or its outputs. Each has the signature's name for it, or else the tensor's. A name that
/// is empty or repeated gets its position appended.
std::vector<TensorSpec> describe_ports(const Subgraph& graph, const schema::SignatureDef& signature, bool inputs,
                                       ReadBudget& budget) {
  std::multimap<size_t, std::string_view> signed_names;
  for (const schema::TensorMap* entry : tables(inputs ? signature.inputs() : signature.outputs())) {
    signed_names.emplace(checked_index(entry->tensor_index(), graph.tensors.size(), "tensor"), view(entry->name()));
  }
  const std::span<const int32_t> indices = inputs ? graph.inputs : graph.outputs;
  std::vector<TensorSpec> specs;
  std::set<std::string> taken = {""};
  std::vector<size_t> clashes;
  for (const int32_t index : indices) {
    TensorSpec spec = describe_tensor(graph.tensors[index], inputs);
    spec.quantization = port_quantization(graph.tensors[index], budget);
    const auto [signed_name, end] = signed_names.equal_range(index);
    spec.name =
        budget.copy(signed_name != end ? signed_names.extract(signed_name).mapped() : graph.tensors[index].name);
    if (!taken.insert(spec.name).second) {
      clashes.push_back(specs.size());
    }
    specs.push_back(std::move(spec));
  }
  for (const size_t position : clashes) {
    std::string& name = specs[position].name;
    if (name.empty()) {
      name = inputs ? "input" : "output";
    }
    do {
      name += text("_{}", position);
    } while (!taken.insert(name).second);
  }
  return specs;
}

std::vector<OperatorUse> count_operators(const Program& program, size_t entry) {
  std::map<std::string, OperatorUse> by_name;
  const auto count = [&](const std::string& name, bool supported) {
    OperatorUse& use = by_name.try_emplace(name, OperatorUse{.name = name}).first->second;
    ++use.count;
    use.supported = use.supported && supported;
  };
  if (!program.obstacle.empty()) {
    count(text("model ({})", program.obstacle), false);
  }
  for (const Subgraph* subgraph : reachable_subgraphs(program, entry)) {
    if (!subgraph->obstacle.empty()) {
      count(text("subgraph ({})", subgraph->obstacle), false);
    }
    for (const ParsedOperator& op : subgraph->operators) {
      count(op.label(), op.supported());
    }
  }
  // An input or output of an unsupported type stops the model even if no operator touches it.
  const Subgraph& graph = program.subgraphs[entry];
  for (const bool is_input : {true, false}) {
    for (const int32_t index : is_input ? graph.inputs : graph.outputs) {
      const TensorEntry& tensor = graph.tensors[index];
      if (const std::string& obstacle = tensor.obstacle.empty() ? tensor.opaque_type : tensor.obstacle;
          !obstacle.empty() && !(tensor.holds_strings() && tensor.obstacle.empty())) {
        count(text("{} ({})", is_input ? "input" : "output", obstacle), false);
      }
    }
  }
  std::vector<OperatorUse> uses;
  uses.reserve(by_name.size());
  for (auto& [name, use] : by_name) {
    uses.push_back(std::move(use));
  }
  return uses;
}

constexpr std::string_view kOnText =
    "Strings can be moved, compared and looked up in hash tables: do the rest before the model";
constexpr std::string_view kOnTraining = "Tercel does not train: pick or export a signature that only infers";
constexpr std::string_view kOnNewerFiles =
    "Tercel knows the format as far as LiteRT 2.4: convert the model with that release or an older one";
constexpr Advice kAdvice[] = {
    {"unknown field", kOnNewerFiles},
    {"unknown value", kOnNewerFiles},
    {"the newest known", kOnNewerFiles},
    {"Flex",
     "Flex operators need TensorFlow itself: convert without SELECT_TF_OPS, and rewrite the layers that the "
     "converter then rejects"},
    {"STABLEHLO_", "Few StableHLO operators run, here or in LiteRT: convert to TFLite's own builtins"},
    {"Grad", kOnTraining},
    {"Backprop", kOnTraining},
    {"FlexResourceApply", kOnTraining},
    {"(string)", kOnText},
    {"SKIP_GRAM", kOnText},
};

ModelDescription describe(const Program& program, const schema::SignatureDef& signature) {
  const size_t entry = checked_index(signature.subgraph_index(), program.subgraphs.size(), "subgraph");
  const schema::Model& model = *program.model;
  ReadBudget budget(*program.file);
  ModelDescription description{.format = "tflite",
                               .inputs = describe_ports(program.subgraphs[entry], signature, /*inputs=*/true, budget),
                               .outputs = describe_ports(program.subgraphs[entry], signature, /*inputs=*/false, budget),
                               .properties = {{"version", std::to_string(model.version())}},
                               .operators = count_operators(program, entry),
                               .state_count = program.variable_count};
  description.advice = advice_on(description.operators, kAdvice);
  if (!view(model.description()).empty()) {
    description.properties["description"] = view(model.description());
  }
  for (const schema::SignatureDef* other : tables(model.signature_defs())) {
    description.signatures.push_back(budget.copy(view(other->signature_key())));
  }
  for (const schema::Metadata* item : tables(model.metadata())) {
    const FileRange range = buffer_range(*program.file, model, item->buffer());
    description.metadata[budget.copy(view(item->name()))] =
        budget.copy({reinterpret_cast<const char*>(program.file->read(range).get()), range.size});
  }
  bool has_strings = false;
  for (const Subgraph& subgraph : program.subgraphs) {
    for (const TensorEntry& tensor : subgraph.tensors) {
      has_strings = has_strings || tensor.holds_strings();
      if (tensor.variable) {
        description.layer_states.push_back(*tensor.variable);
      }
    }
  }
  add_carriers(description, has_strings ? program.strings : nullptr);
  return description;
}

class TfliteModel final : public IModelSource {
 public:
  /// Without a signature, the model is the first subgraph.
  TfliteModel(std::shared_ptr<const Program> program, const schema::SignatureDef* signature)
      : program_(std::move(program)),
        entry_(or_defaults(signature).subgraph_index()),
        description_(describe(*program_, or_defaults(signature))) {}

  const ModelDescription& description() const override { return description_; }

  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override {
    Variables variables({inputs.begin() + std::ssize(description_.inputs), inputs.end()});
    inputs.resize(description_.inputs.size());
    std::vector<Value> outputs = import_subgraph(builder, *program_, entry_, std::move(inputs), variables);
    for (size_t position = 0; position < outputs.size(); ++position) {
      outputs[position] = builder.cast(outputs[position], description_.outputs[position].type);
    }
    std::ranges::move(std::move(variables).finish(builder), std::back_inserter(outputs));
    return outputs;
  }

  std::unique_ptr<IModelSource> signature(size_t index) const override {
    return std::make_unique<TfliteModel>(program_, program_->model->signature_defs()->Get(index));
  }

 private:
  std::shared_ptr<const Program> program_;
  size_t entry_;
  ModelDescription description_;
};

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         schema::ModelBufferHasIdentifier(bytes.data());
}

std::unique_ptr<IModelSource> parse_model(std::shared_ptr<const ModelFile> file,
                                          const std::vector<CustomOperator>& operators) {
  return std::make_unique<TfliteModel>(std::make_shared<Program>(parse_program(std::move(file), operators)), nullptr);
}

std::unique_ptr<IModelSource> parse_with_intermediates(std::shared_ptr<const ModelFile> file,
                                                       std::vector<size_t>& outputs) {
  const auto program = std::make_shared<Program>(parse_program(std::move(file)));
  expose_intermediates(*program);
  outputs = {program->widened_outputs.begin(), program->widened_outputs.end()};
  return std::make_unique<TfliteModel>(program, nullptr);
}

}  // namespace tercel::tflite
