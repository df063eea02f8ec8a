#pragma once

// The two ends of a quantized operation. Between them it sums int64 values, with the walks of its float form.

#include <cstdint>
#include <span>

#include "core/aligned_memory.h"
#include "graph/definitions/requantize.h"
#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

/// A tensor's integers less their zero points. Each zero point in turn covers `run` elements, over and over.
MeteredVector<int64_t> centred(const ITensorHandle& integers, std::span<const int32_t> zero_points, int64_t run);

inline MeteredVector<int64_t> centred_input(const QueueDescriptor& queue, const IntegerArithmetic& arithmetic,
                                            size_t index = 0) {
  return centred(*queue.inputs[index], {&arithmetic.input_zero_points[index], 1}, 1);
}

/// Writes the output of a convolution or matrix product: its sums plus the bias, requantized.
void finish_layer(std::span<const int64_t> sums, const IntegerArithmetic& arithmetic, const QueueDescriptor& queue);

}  // namespace tercel::reference
