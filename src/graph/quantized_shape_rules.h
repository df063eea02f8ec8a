#pragma once

#include <optional>

#include "graph/operands.h"

namespace tercel {

TensorInfo infer(const QuantizeDescriptor& quantize, const Operands& in);
TensorInfo infer(const DequantizeDescriptor& dequantize, const Operands& in);
TensorInfo infer(const LookupDescriptor& lookup, const Operands& in);

/// Whether the operation, on an input of this shape, can be given integer arithmetic.
bool has_integer_form(const Descriptor& descriptor, const Shape& input);

void set_integer_arithmetic(Descriptor& descriptor, std::optional<IntegerArithmetic> arithmetic);

/// The output of an operation that has integer arithmetic. It has the shape of the same operation on floats.
TensorInfo infer_quantized(const Descriptor& descriptor, const Operands& in);

}  // namespace tercel
