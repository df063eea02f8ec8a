#pragma once

#include "graph/shape_rules/operands.h"

namespace tercel {

/// The shape rule of a quantized operation. The shape is that of the same operation on floats.
TensorInfo infer_quantized(const Descriptor& descriptor, const Operands& in);

}  // namespace tercel
