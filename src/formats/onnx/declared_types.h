#pragma once

#include <optional>

#include "formats/onnx/node.h"

// float16 and bfloat16 are computed in float32, but an operator such as CastLike needs to know which type a tensor
// has in the model. So that type is inferred along the way, and kept in `Operand::declared_type`.

namespace tercel::onnx {

struct ValueInfoProto;

/// The type that a node's float results have in the model: that of its type attribute, if it has one, or else that of
/// the input that its signature names, or else that of its first float input.
std::optional<DataType> float_result_type(const OnnxNode& node);

/// Records that the operand is float16 or bfloat16 in the model, if `type` is one of those, the operand is a float32
/// tensor or a sequence, and nothing is recorded yet.
void declare_type(Operand& operand, std::optional<DataType> type);

/// The same with the type that a graph gives for one of its inputs or outputs.
void declare_type(Operand& operand, const ValueInfoProto& declaration);

}  // namespace tercel::onnx
