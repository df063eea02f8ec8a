#pragma once

#include <cstddef>

#include "backends/cpu/kernels/quantized/small_integers.h"
#include "graph/definitions/requantize.h"
#include "tercel/sdk/descriptors/quantization.h"

namespace tercel::cpu {

/// A set's kernels for an 8- or 16-bit type. Plain loops stand in wherever sums need 64 bits, which depends on the
/// most elements that `sum` will be given to add.
SmallIntegerKernels integer_kernels(const Kernels& kernels, DataType type, int64_t most_terms = 1);

inline OutputRange output_range_of(const IntegerArithmetic& arithmetic) {
  return {arithmetic.output_zero_point, arithmetic.output_min, arithmetic.output_max};
}

/// The operation's first multiplier, over `divisor`.
inline Rescale rescale_of(const IntegerArithmetic& arithmetic, double divisor = 1) {
  const double multiplier = arithmetic.multipliers.front() / divisor;
  return {multiplier, narrow_multiplier(multiplier), output_range_of(arithmetic)};
}

}  // namespace tercel::cpu
