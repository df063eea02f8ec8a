#pragma once

#include "graph/shape_rules/operands.h"

namespace tercel {

/// The output of an operation that has integer arithmetic. It has the shape of the same operation on floats.
TensorInfo infer_quantized(const Descriptor& descriptor, const Operands& in);

}  // namespace tercel
