#pragma once

#include "graph/builder.h"

namespace tercel {

/// What Quantize does, with a scale and a zero point that are tensors and broadcast to `reals`. The result has the zero
/// point's type. The quotient and its operands are rounded to `precision`.
Value quantize_by_tensors(Builder& b, const Value& reals, const Value& scale, const Value& zero_point,
                          DataType precision = DataType::Float32);

}  // namespace tercel
