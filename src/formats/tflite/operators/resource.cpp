// Resource variables. A handle is imported as a constant: its variable's index in the model's state.

#include "core/errors.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

Value import_var_handle(Builder& b, const TfliteNode& node) {
  return b.scalar(DataType::Int32, static_cast<double>(node.own_variable()));
}

Value& variable_behind_handle(Builder& b, const TfliteNode& node) {
  return node.variables()[checked_index(b.resolve_integer(node.input(0)), node.variables().size(), "variable")];
}

Value import_read_variable(Builder& b, const TfliteNode& node) {
  const Value& value = variable_behind_handle(b, node);
  if (!value) {
    invalid("the variable {} is read before it is assigned", quote(node.input_tensor(0).name));
  }
  return value;
}

std::vector<Value> import_assign_variable(Builder& b, const TfliteNode& node) {
  variable_behind_handle(b, node) = node.input(1);
  return {};
}

std::string_view numbered_variable(const ParsedOperator& op, const Subgraph& subgraph) {
  const bool has_input = !op.inputs.empty() && op.inputs[0] != kAbsent;
  return has_input && subgraph.tensors[op.inputs[0]].table->type() != schema::TensorType::RESOURCE ? "no handle" : "";
}

std::vector<Value> import_call_once(Builder& b, const TfliteNode& node) {
  if (!node.variables().is_assigned(node.own_variable())) {
    node.call(b, 0, {});
    node.variables()[node.own_variable()] = b.full(DataType::Bool, {0, 0}, 0);  // An empty tensor, as a "done" flag.
  }
  return {};
}

constexpr OperatorImporter kResourceImporters[] = {
    {Code::VAR_HANDLE, import_var_handle, reads<schema::VarHandleOptions>(0), Scales::Ignored},
    {.code = Code::READ_VARIABLE,
     .import = import_read_variable,
     .reads = reads(1),
     .scales = Scales::Ignored,
     .obstacle = numbered_variable},
    {.code = Code::ASSIGN_VARIABLE,
     .import = import_assign_variable,
     .reads = reads(2, 0),
     .scales = Scales::Ignored,
     .obstacle = numbered_variable},
    {Code::CALL_ONCE, import_call_once, reads<schema::CallOnceOptions>(0, 0), Scales::Ignored},
};

}  // namespace

Family resource_operators() {
  return kResourceImporters;
}

}  // namespace tercel::tflite
