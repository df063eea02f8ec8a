#pragma once

// The first and last steps of a quantized operation: subtracting the zero points, and requantizing. Between them, it
// runs the same loops as its float form, on int64 values.

#include <cstdint>
#include <span>

#include "core/aligned_memory.h"
#include "graph/definitions/requantize.h"
#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

/// A tensor's integers minus their zero points. Each zero point covers `run` consecutive elements, and the list
/// repeats, which is how per-channel weights are laid out.
MeteredVector<int64_t> centred(const ITensorHandle& integers, std::span<const int32_t> zero_points, int64_t run);

inline MeteredVector<int64_t> centred_input(const QueueDescriptor& queue, const IntegerArithmetic& arithmetic,
                                            size_t index = 0) {
  return centred(*queue.inputs[index], {&arithmetic.input_zero_points[index], 1}, 1);
}

/// Writes the output of a convolution or matrix product: its sums plus the bias, requantized.
void finish_layer(std::span<const int64_t> sums, const IntegerArithmetic& arithmetic, const QueueDescriptor& queue);

}  // namespace tercel::reference
