#pragma once

#include <optional>

#include "formats/onnx/node.h"

// float16 and bfloat16 are computed in float32, and strings and narrow numbers have carriers. But an operator such as
// CastLike needs to know which type a tensor has in the model. So that type is inferred along the way, and kept in
// `Operand::declared_type`.

namespace tercel::onnx {

struct ValueInfoProto;

/// The type that a node's results have in the model, where another may stand in: that of its type attribute, if it has
/// one; or the edge type that it moves; or that of the input that its signature names, or of its first float input.
std::optional<DataType> result_type(const OnnxNode& node);

/// Throws if the node is given strings or a map, and its operator does not take them.
void check_elements(const OnnxNode& node, const Operands& inputs);

/// Records the operand's type in the model, if that is a half-precision or an edge type, the operand is a sequence or a
/// tensor of the type that stands in for it, and nothing is recorded yet.
void declare_type(Operand& operand, std::optional<DataType> type);

/// The same with the type that a graph gives for one of its inputs or outputs.
void declare_type(Operand& operand, const ValueInfoProto& declaration);

}  // namespace tercel::onnx
