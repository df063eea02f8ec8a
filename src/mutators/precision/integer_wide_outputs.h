#pragma once

#include <optional>

#include "mutators/precision/quantized_operands.h"

namespace tercel {

/// What a Quantize to 32 bits gives, without the rounding of float32 on the way. No value unless it reads dequantized
/// integers, or a layer on those.
std::optional<ValueId> add_wide_output(Graph& graph, QuantizedOperands& operands, const Node& quantize);

}  // namespace tercel
