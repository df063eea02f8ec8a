#include "formats/onnx/declared_types.h"

#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/operators.h"
#include "graph/carriers.h"

namespace tercel::onnx {

std::optional<DataType> result_type(const OnnxNode& node) {
  const Signature& signature = node.op().signature;
  const std::string_view attribute = result_type_attribute(signature);
  if (const int64_t code = attribute.empty() ? 0 : node.integer(attribute, 0); code != 0) {
    return find_data_type(code);
  }
  for (size_t index = 0; signature.elements == Elements::Moved && index < node.input_count(); ++index) {
    if (const auto type = node.has_input(index) ? node.operand(index).type() : std::nullopt;
        type && is_edge_type(*type)) {
      return type;
    }
  }
  for (size_t index = signature.typed_like.value_or(0); index < node.input_count(); ++index) {
    const std::optional<DataType> type = node.has_input(index) ? node.operand(index).type() : std::nullopt;
    if (signature.typed_like || (type && is_float(*type))) {
      return type;
    }
  }
  return std::nullopt;
}

void check_elements(const OnnxNode& node, const Operands& inputs) {
  const Elements elements = node.op().signature.elements;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].keys && elements != Elements::Maps) {
      unsupported("input {} is a map, which the operator does not take", quote(node.input_name(index)));
    }
    if (inputs[index].declared_type == DataType::String && elements == Elements::Numbers) {
      unsupported("input {} holds strings, which the operator does not take", quote(node.input_name(index)));
    }
  }
}

void declare_type(Operand& operand, std::optional<DataType> type) {
  if (!type || !(is_half(*type) || is_edge_type(*type)) || operand.declared_type) {
    return;
  }
  const DataType stand_in = is_half(*type) ? DataType::Float32 : carrier_of(*type);
  if (operand.sequence || (operand.tensor && operand.tensor.type() == stand_in)) {
    operand.declared_type = type;
  }
}

void declare_type(Operand& operand, const ValueInfoProto& declaration) {
  declare_type(operand, declaration.has_type ? std::optional(declaration.spec.type) : std::nullopt);
}

}  // namespace tercel::onnx
