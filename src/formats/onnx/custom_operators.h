#pragma once

#include <span>

#include "formats/onnx/node.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {

/// Null if none has the node's domain and type.
const CustomOperator* find_custom_operator(std::span<const CustomOperator> operators, const NodeProto& node);

Operands import_custom(Builder& b, const LinkedNode& linked, const OnnxNode& node);

}  // namespace tercel::onnx
