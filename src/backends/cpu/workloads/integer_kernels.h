#pragma once

#include <cstddef>

#include "backends/cpu/kernels/quantized/quantized_kernels.h"
#include "graph/definitions/requantize.h"
#include "tercel/sdk/descriptors/quantization.h"

namespace tercel::cpu {

/// The quantized kernels for an 8- or 16-bit type. The vector kernels accumulate in int32, so scalar int64 loops stand
/// in where that could overflow: for 16-bit data, and for a `sum` whose `most_terms` addends are too many.
QuantizedKernels integer_kernels(const Kernels& kernels, DataType type, int64_t most_terms = 1);

inline OutputRange output_range_of(const IntegerArithmetic& arithmetic) {
  return {arithmetic.output_zero_point, arithmetic.output_min, arithmetic.output_max};
}

/// Requantizes by the operation's first multiplier, divided by `divisor` (an average's count, say).
inline Rescale rescale_of(const IntegerArithmetic& arithmetic, double divisor = 1) {
  const double multiplier = arithmetic.multipliers.front() / divisor;
  return {multiplier, narrow_multiplier(multiplier), output_range_of(arithmetic)};
}

}  // namespace tercel::cpu
