#include "formats/onnx/declared_types.h"

#include "formats/onnx/element_codes.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {

std::optional<DataType> float_result_type(const OnnxNode& node) {
  const Signature& signature = node.op().signature;
  const std::string_view attribute = result_type_attribute(signature);
  if (const int64_t code = attribute.empty() ? 0 : node.integer(attribute, 0); code != 0) {
    return find_data_type(code);
  }
  for (size_t index = signature.typed_like.value_or(0); index < node.input_count(); ++index) {
    const std::optional<DataType> type = node.has_input(index) ? node.operand(index).type() : std::nullopt;
    if (signature.typed_like || (type && is_float(*type))) {
      return type;
    }
  }
  return std::nullopt;
}

void declare_type(Operand& operand, std::optional<DataType> type) {
  const bool stands_in = operand.sequence || (operand.tensor && operand.tensor.type() == DataType::Float32);
  if (type && is_half(*type) && stands_in && !operand.declared_type) {
    operand.declared_type = type;
  }
}

void declare_type(Operand& operand, const ValueInfoProto& declaration) {
  declare_type(operand, declaration.has_type ? std::optional(declaration.spec.type) : std::nullopt);
}

}  // namespace tercel::onnx
