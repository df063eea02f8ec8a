#pragma once

// What several families of operators do with their operands.

#include <vector>

#include "formats/tflite/tflite_node.h"

namespace tercel::tflite {

ElementwiseUnaryDescriptor fused_activation(schema::ActivationFunctionType function);
Value activate(Builder& b, const Value& x, schema::ActivationFunctionType function);

/// The values of an operand that determines a shape, by a graph break unless it is constant. Throws unless there are
/// `count`.
std::vector<int64_t> resolve_exactly(Builder& b, const Value& x, size_t count);

/// The same for a vector of extents. Throws unless a tensor could have that shape.
Shape resolve_shape(Builder& b, const Value& x);

/// As int64. Throws unless they are integers.
Value as_indices(Builder& b, const Value& x);

/// Puts `dilation - 1` copies of `filler` between the neighbours along each axis.
Value dilate(Builder& b, Value x, const Shape& dilations, const Value& filler);

}  // namespace tercel::tflite
