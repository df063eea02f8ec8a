#pragma once

#include <optional>

#include "formats/onnx/node.h"

// float16 and bfloat16 are computed in float32, but an operator such as CastLike needs to know which type a tensor
// has in the model. So that type is inferred along the way, and kept in `Operand::declared_type`.

namespace tercel::onnx {

struct ValueInfoProto;

/// The type that the model means for a node's float results, if the node's signature tells.
std::optional<DataType> float_result_type(const OnnxNode& node);

/// Notes `type`, unless the operand has one already or is no float32 stand-in for it.
void declare_type(Operand& operand, std::optional<DataType> type);

/// The same with the type that a graph gives for one of its inputs or outputs.
void declare_type(Operand& operand, const ValueInfoProto& declaration);

}  // namespace tercel::onnx
