#pragma once

// What the bfloat16 product kernels share. Tensors stay float32: these round the factors on their way to the kernel.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"

namespace tercel::cpu::TERCEL_SET::bfloat16 {

// With fewer, the pass that rounds the input costs more than the product saves.
constexpr int kLeastProductsPerInput = 64;

/// To the nearest, with ties to even, in the low half of each lane. A NaN stays one.
inline Bits round(Vec x) {
  const Bits bits = to_bits(x);
  return (x != x ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
}

inline void convert_rows(int64_t rows, int64_t columns, Rows<const float> input, Rows<uint8_t> output) {
  for (int64_t row = 0; row < rows; ++row) {
    auto* target = reinterpret_cast<uint16_t*>(row_of(output, row));
    for_each_vector(columns, [&](int64_t column, auto lanes) {
      store_ints(target + column, __builtin_bit_cast(Ints, round(load(row_of(input, row) + column, lanes))), lanes);
    });
  }
}

/// Each lane takes one column's weights from two neighbouring rows.
inline void convert_weights(int64_t depth, int64_t width, const float* weights, void* panel) {
  auto* pairs = static_cast<float*>(panel);
  for (int64_t k = 0; k < depth; k += 2, weights += 2 * width, pairs += width) {
    for (int64_t column = 0; column < width; column += kLanes) {
      store(pairs + column, from_bits(round(load(weights + column)) | round(load(weights + width + column)) << 16));
    }
  }
}

}  // namespace tercel::cpu::TERCEL_SET::bfloat16
