#pragma once

// The functions that only compare and select (clamp, min, max, PReLU). They depend on no bit layout, so the float32
// and the float16 kernels share them.

#include "backends/cpu/simd/simd.h"

namespace tercel::cpu::TERCEL_SET {

inline Vec clamp(Vec x, Vec low, Vec high) {
  return min(high, max(low, x));
}

/// Unlike the layer's `max`, this propagates a NaN in either operand.
inline Vec maximum(Vec a, Vec b) {
  return a != a ? a : max(a, b);
}

inline Vec minimum(Vec a, Vec b) {
  return a != a ? a : min(a, b);
}

inline Vec prelu(Vec x, Vec slope) {
  return x < Vec{} ? x * slope : x;
}

}  // namespace tercel::cpu::TERCEL_SET
