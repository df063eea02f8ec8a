#include "formats/tflite/program.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/errors.h"
#include "formats/model_limits.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/unread_fields.h"
#include "graph/located_error.h"

namespace tercel::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;

const schema::Model& verify(std::span<const std::byte> bytes) {
  // The flatbuffer has at most 2 GB. In a larger file, buffers follow it.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr uint32_t kMaxTableDepth = 16;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, kMaxTableDepth,
                                 /*max_tables=*/size / sizeof(flatbuffers::uoffset_t));
  if (!schema::VerifyModelBuffer(verifier)) {
    invalid("this TFLite file is truncated or damaged: its tables do not fit in its {} bytes", bytes.size());
  }
  const schema::Model& model = *schema::GetModel(bytes.data());
  if (model.version() != kSchemaVersion) {
    unsupported("the file has TFLite schema version {}, but Tercel reads version {}", model.version(), kSchemaVersion);
  }
  return model;
}

Code builtin_code(const schema::OperatorCode& code) {
  // Old files have only the one-byte field, which newer ones fill in up to 127.
  return std::max(code.builtin_code(), static_cast<Code>(code.deprecated_builtin_code()));
}

std::string operator_name(const schema::OperatorCode& code) {
  constexpr size_t kMaxLength = 200;
  const Code builtin = builtin_code(code);
  if (builtin == Code::CUSTOM && !view(code.custom_code()).empty()) {
    return printable(view(code.custom_code()).substr(0, kMaxLength));
  }
  const std::string name = schema::EnumNameBuiltinOperator(builtin);
  return name.empty() ? text("builtin operator {}", static_cast<int32_t>(builtin)) : name;
}

std::vector<size_t> find_callees(const schema::Operator& table, Code code, size_t subgraphs) {
  const auto callee = [&](int32_t index) { return checked_index(index, subgraphs, "subgraph"); };
  if (code == Code::IF) {
    const auto& options = or_defaults(table.builtin_options_as_IfOptions());
    return {callee(options.then_subgraph_index()), callee(options.else_subgraph_index())};
  }
  if (code == Code::WHILE) {
    const auto& options = or_defaults(table.builtin_options_as_WhileOptions());
    return {callee(options.cond_subgraph_index()), callee(options.body_subgraph_index())};
  }
  if (code == Code::STABLEHLO_CASE) {
    std::vector<size_t> branches;
    const auto& options = or_defaults(table.builtin_options_2_as_StablehloCaseOptions());
    std::ranges::transform(view(options.branch_subgraph_indices()), std::back_inserter(branches), callee);
    return branches;
  }
  if (code == Code::CALL_ONCE) {
    return {callee(or_defaults(table.builtin_options_as_CallOnceOptions()).init_subgraph_index())};
  }
  if (code == Code::STABLEHLO_COMPOSITE) {
    const auto& options = or_defaults(table.builtin_options_2_as_StableHLOCompositeOptions());
    return {callee(options.decomposition_subgraph_index())};
  }
  return {};
}

/// Adds the reasons why the importer cannot take the operator's tensors, or this variant of the operator.
void find_obstacles(const ParsedOperator& op, const Subgraph& subgraph, Causes& causes) {
  for (const std::span<const int32_t> indices : {op.inputs, op.outputs}) {
    for (const int32_t index : indices) {
      if (index == kAbsent) {
        continue;
      }
      const TensorEntry& tensor = subgraph.tensors[index];
      if (!tensor.obstacle.empty()) {
        causes.insert(tensor.obstacle);
      } else if (!tensor.opaque_type.empty() && !takes_opaque_type(op.importer->code, tensor.table->type())) {
        causes.insert(tensor.opaque_type);
      }
    }
  }
  const std::string_view variant = op.importer->obstacle == nullptr ? "" : op.importer->obstacle(op, subgraph);
  if (!variant.empty()) {
    causes.emplace(variant);
  }
}

/// Throws unless each tensor has a value by the time that it is read.
void check_order(const Subgraph& subgraph) {
  std::vector<bool> written(subgraph.tensors.size());
  const auto write = [&](std::span<const int32_t> indices) {
    for (const int32_t index : indices) {
      written[index] = true;
    }
  };
  const auto read = [&](std::span<const int32_t> indices) {
    for (const int32_t index : indices) {
      if (index != kAbsent && !written[index] && !subgraph.tensors[index].constant &&
          !subgraph.tensors[index].variable && subgraph.tensors[index].obstacle.empty()) {
        invalid("tensor {} is read, but is not an input, a constant or an earlier operator's output",
                quote(subgraph.tensors[index].name));
      }
    }
  };
  write(subgraph.inputs);
  for (const ParsedOperator& op : subgraph.operators) {
    if (op.supported()) {
      blame(op.origin, [&] { read(op.inputs); });
    }
    write(op.outputs);
  }
  read(subgraph.outputs);
}

bool may_change_state(const ParsedOperator& op, const Subgraph& subgraph) {
  if (!op.supported()) {
    return false;
  }
  const auto is_variable = [&](int32_t index) { return subgraph.tensors[index].variable.has_value(); };
  const bool is_recurrent = op.importer->scales == Scales::Recurrent && !op.outputs.empty();
  return is_recurrent || op.importer->code == Code::ASSIGN_VARIABLE || op.importer->code == Code::HASHTABLE_IMPORT ||
         !op.callees.empty() || std::ranges::any_of(op.outputs, is_variable);
}

/// Backward liveness analysis. An operator is needed if it writes a live tensor or may change the model's state.
void analyse_liveness(Subgraph& subgraph) {
  std::vector<bool> live(subgraph.tensors.size());
  const auto is_live = [&](int32_t index) -> bool { return live[index]; };
  for (const int32_t index : subgraph.outputs) {
    live[index] = true;
  }
  for (auto op = subgraph.operators.rbegin(); op != subgraph.operators.rend(); ++op) {
    op->needed = std::ranges::any_of(op->outputs, is_live) || may_change_state(*op, subgraph);
    if (!op->needed) {
      continue;
    }
    for (const std::span<const int32_t> indices : {op->inputs, op->outputs}) {
      std::ranges::copy_if(indices, std::back_inserter(op->last_uses),
                           [&](int32_t index) { return index != kAbsent && !live[index]; });
    }
    for (const int32_t index : op->outputs) {
      live[index] = false;
    }
    for (const int32_t index : op->inputs) {
      if (index != kAbsent) {
        live[index] = true;
      }
    }
  }
  std::ranges::remove_copy_if(subgraph.inputs, std::back_inserter(subgraph.unread_inputs), is_live);
}

class SubgraphParser {
 public:
  explicit SubgraphParser(const Program& program) : program_(program), model_(*program.model), budget_(*program.file) {}

  Subgraph parse(const schema::SubGraph& table) {
    model_size_ += 1 + tables(table.tensors()).size() + tables(table.operators()).size();
    check_model_size(model_size_);
    Subgraph subgraph;
    subgraph.obstacle = to_phrase(unread_in(table, program_.file->outline(), budget_));
    subgraph.tensors.reserve(tables(table.tensors()).size());
    for (const schema::Tensor* tensor : tables(table.tensors())) {
      subgraph.tensors.push_back(blame_tensor(view(tensor->name()), [&] {
        return parse_tensor(program_.file, model_, *tensor, budget_, *program_.strings);
      }));
      share_constant(subgraph.tensors.back());
      if (tensor->is_variable()) {
        subgraph.tensors.back().variable = variable_count_++;
      }
    }
    subgraph.inputs = tensor_indices(table.inputs(), subgraph);
    subgraph.outputs = tensor_indices(table.outputs(), subgraph);
    for (const schema::Operator* op : tables(table.operators())) {
      subgraph.operators.push_back(parse_operator(*op, subgraph));
    }
    check_order(subgraph);
    analyse_liveness(subgraph);
    return subgraph;
  }

  size_t variable_count() const { return variable_count_; }

 private:
  /// Each signature has tensors of its own for the same buffers. Making those one Constant lets them be packed once.
  void share_constant(TensorEntry& tensor) {
    if (tensor.constant && tensor.table->sparsity() == nullptr) {
      ConstantPtr& known = constants_[{tensor.table->buffer(), tensor.table->type()}];
      if (known && known->info() == tensor.constant->info()) {
        tensor.constant = known;
      }
      known = tensor.constant;
    }
  }

  /// The index in the model's state that an operator uses. VAR_HANDLEs of one name share a variable across subgraphs,
  /// and CALL_ONCEs of one subgraph share a flag. A seeded random operator has one for its generator's state.
  std::optional<size_t> find_variable(const ParsedOperator& op, Code code) {
    const auto shared = [&](auto& known, const auto& key) {
      const auto [entry, is_new] = known.try_emplace(key, variable_count_);
      variable_count_ += is_new ? 1 : 0;
      return entry->second;
    };
    if (code == Code::VAR_HANDLE) {
      const auto& options = or_defaults(op.table->builtin_options_as_VarHandleOptions());
      const std::pair name(view(options.container()), view(options.shared_name()));
      budget_.spend(name.first.size() + name.second.size());
      return shared(resources_, name);
    }
    if (code == Code::HASHTABLE) {  // Its keys, and then its values.
      const size_t known = hash_tables_.size();
      const size_t keys = shared(hash_tables_, or_defaults(op.table->builtin_options_as_HashtableOptions()).table_id());
      variable_count_ += hash_tables_.size() - known;
      return keys;
    }
    if (code == Code::CALL_ONCE) {
      return shared(called_once_, op.callees.front());
    }
    if (has_seed(or_defaults(op.table->builtin_options_as_RandomOptions()))) {
      return variable_count_++;
    }
    return std::nullopt;
  }

  std::span<const int32_t> tensor_indices(const flatbuffers::Vector<int32_t>* list, const Subgraph& subgraph,
                                          bool may_be_absent = false) {
    const std::span<const int32_t> indices = view(list);
    budget_.spend(indices.size());
    for (const int32_t index : indices) {
      if (index != kAbsent || !may_be_absent) {
        checked_index(index, subgraph.tensors.size(), "tensor");
      }
    }
    return indices;
  }

  ParsedOperator parse_operator(const schema::Operator& table, const Subgraph& subgraph) {
    const size_t code_index = checked_index(table.opcode_index(), program_.operator_names.size(), "operator code");
    const schema::OperatorCode& code = *model_.operator_codes()->Get(code_index);
    ParsedOperator op{.table = &table,
                      .importer = find_importer(builtin_code(code), view(code.custom_code())),
                      .origin = {.op = program_.operator_names[code_index]}};
    const auto custom = std::ranges::find(program_.custom_operators, view(code.custom_code()), &CustomOperator::name);
    if (builtin_code(code) == Code::CUSTOM && custom != program_.custom_operators.end()) {
      op.custom = &*custom;
      op.importer = &custom_importer();
    }
    blame(op.origin, [&] {
      op.outputs = tensor_indices(table.outputs(), subgraph);
      if (!op.outputs.empty()) {
        op.origin.name = subgraph.tensors[op.outputs.front()].name;
      }
      op.inputs = tensor_indices(table.inputs(), subgraph, /*may_be_absent=*/true);
      op.intermediates = tensor_indices(table.intermediates(), subgraph, /*may_be_absent=*/true);
      const FileRange options = stored_range(*program_.file, table.custom_options(),
                                             table.large_custom_options_offset(), table.large_custom_options_size());
      budget_.spend(program_.file->is_in_outline(options) ? 0 : options.size);
      op.custom_options_owner = program_.file->read(options);
      op.custom_options = {op.custom_options_owner.get(), options.size};
      op.callees = find_callees(table, builtin_code(code), model_.subgraphs()->size());
      budget_.spend(op.callees.size());
      op.variable = find_variable(op, builtin_code(code));
      if (op.importer != nullptr) {
        Causes causes =
            unread_in(table, code, op.custom_options, op.importer->reads, program_.file->outline(), budget_);
        // A registered custom operator is responsible for all its versions.
        if (const std::optional<int32_t> only = op.importer->only_version) {
          if (code.version() != *only) {
            causes.insert(text("version {}, but only version {} is supported", code.version(), *only));
          }
        } else if (const int32_t newest = newest_version(builtin_code(code));
                   code.version() > newest && op.custom == nullptr) {
          causes.insert(text("version {}, but the newest known is {}", code.version(), newest));
        }
        find_obstacles(op, subgraph, causes);
        op.obstacle = to_phrase(causes);
      }
    });
    return op;
  }

  const Program& program_;
  const schema::Model& model_;
  ReadBudget budget_;
  size_t model_size_ = 0;
  size_t variable_count_ = 0;
  std::map<std::pair<std::string_view, std::string_view>, size_t> resources_;
  std::map<int32_t, size_t> hash_tables_;
  std::map<size_t, size_t> called_once_;
  std::map<std::pair<uint32_t, schema::TensorType>, ConstantPtr> constants_;  // By buffer.
};

/// The nesting depth and the size of a subgraph with its callees inlined. The depth is 0 until they are computed.
struct CallCost {
  size_t depth = 0;
  size_t size = 0;  // Tensors, operators and operands.
};

/// Refuses recursion, and calls that nest too deeply or expand too far. `costs` memoises the results.
CallCost check_calls(const Program& program, size_t index, size_t callers, std::vector<CallCost>& costs) {
  check_nesting(callers + costs[index].depth);
  if (costs[index].depth > 0) {
    return costs[index];
  }
  CallCost cost{.depth = 1, .size = program.subgraphs[index].tensors.size()};
  for (const ParsedOperator& op : program.subgraphs[index].operators) {
    // A loop imports its condition twice and its body once. Of branches, only one is imported.
    size_t imported = 0;
    for (const size_t callee : op.callees) {
      const CallCost inner = check_calls(program, callee, callers + 1, costs);
      cost.depth = std::max(cost.depth, inner.depth + 1);
      imported = op.is_loop() ? 2 * imported + inner.size : std::max(imported, inner.size);
    }
    cost.size += 1 + op.inputs.size() + op.outputs.size() + imported;
  }
  check_model_size(cost.size);
  return costs[index] = cost;
}

}  // namespace

bool ParsedOperator::is_loop() const {
  return importer != nullptr && importer->code == Code::WHILE;
}

std::string ParsedOperator::label() const {
  return obstacle.empty() ? std::string(origin.op) : text("{} ({})", origin.op, obstacle);
}

Program parse_program(std::shared_ptr<const ModelFile> file, std::vector<CustomOperator> custom_operators) {
  const schema::Model& model = verify(file->outline());
  Program program{.file = std::move(file), .model = &model, .custom_operators = std::move(custom_operators)};
  for (const schema::OperatorCode* code : tables(model.operator_codes())) {
    program.operator_names.push_back(operator_name(*code));
  }
  ReadBudget budget(*program.file);
  program.obstacle = to_phrase(unread_in(model, program.file->outline(), budget));
  SubgraphParser parser(program);
  for (const schema::SubGraph* subgraph : tables(model.subgraphs())) {
    program.subgraphs.push_back(parser.parse(*subgraph));
  }
  program.variable_count = parser.variable_count();
  if (program.subgraphs.empty()) {
    invalid("the file has no subgraph, so there is nothing to run");
  }
  std::vector<CallCost> costs(program.subgraphs.size());
  for (size_t index = 0; index < costs.size(); ++index) {
    check_calls(program, index, 0, costs);
  }
  return program;
}

void expose_intermediates(Program& program) {
  Subgraph& graph = program.subgraphs.front();
  std::vector<int32_t>& outputs = program.widened_outputs = {graph.outputs.begin(), graph.outputs.end()};
  std::set<int32_t> listed(outputs.begin(), outputs.end());
  for (ParsedOperator& op : graph.operators) {
    op.last_uses.clear();
    std::ranges::copy_if(op.outputs, std::back_inserter(outputs), [&](int32_t index) {
      return graph.tensors[index].opaque_type.empty() && listed.insert(index).second;
    });
  }
  graph.outputs = outputs;
  graph.unread_inputs.clear();
  analyse_liveness(graph);
}

std::vector<const Subgraph*> reachable_subgraphs(const Program& program, size_t first) {
  std::vector<const Subgraph*> reached{&program.subgraphs[first]};
  std::set<size_t> seen{first};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const ParsedOperator& op : reached[next]->operators) {
      for (const size_t callee : op.callees) {
        if (seen.insert(callee).second) {
          reached.push_back(&program.subgraphs[callee]);
        }
      }
    }
  }
  return reached;
}

}  // namespace tercel::tflite
