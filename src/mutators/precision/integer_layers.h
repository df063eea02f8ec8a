#pragma once

#include <optional>

#include "mutators/precision/quantized_operands.h"

namespace tercel {

/// Adds the integer form of a convolution or matrix product on dequantized operands, if it has one, and returns its
/// output. `added_bias` is kNoValue, or a float with one number for each output channel that is added to the layer.
std::optional<ValueId> add_integer_layer(Graph& graph, QuantizedOperands& operands, const Node& layer,
                                         ValueId added_bias, IntegerTarget target);

}  // namespace tercel
