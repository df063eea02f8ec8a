#pragma once

// The layer that simd.h describes, on float16 vectors (Armv8.2 FP16 arithmetic). It has only what the GEMM, depthwise
// and binary kernels need.

#include <arm_neon.h>

#include "backends/cpu/simd/neon_runs.h"

namespace tercel::cpu::TERCEL_SET {

inline Vec fma(Vec a, Vec b, Vec c) {
  return vfmaq_f16(c, a, b);
}

inline Vec add_product(Vec sum, Vec a, Vec b) {
  return fma(a, b, sum);
}

inline Vec min(Vec a, Vec b) {
  return vminq_f16(a, b);
}

inline Vec max(Vec a, Vec b) {
  return vmaxq_f16(a, b);
}

inline Vec load(const Real* from, Part part) {
  Vec x{};
  copy_few<sizeof(Vec) / 2>(&x, from, part.count * static_cast<int>(sizeof(Real)));
  return x;
}

inline void store(Real* to, Vec x, Part part) {
  copy_few<sizeof(Vec) / 2>(to, &x, part.count * static_cast<int>(sizeof(Real)));
}

inline Vec from_floats(const float* from) {
  return vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(from)), vld1q_f32(from + kLanes / 2));
}

inline void to_floats(float* to, Vec x) {
  vst1q_f32(to, vcvt_f32_f16(vget_low_f16(x)));
  vst1q_f32(to + kLanes / 2, vcvt_high_f32_f16(x));
}

template <int Step, typename Run>
Vec fma(Run run, Vec b, Vec c) {
  if constexpr (sizeof(Run) == sizeof(Real)) {
    asm volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(c) : "w"(b), "w"(vdupq_n_f16(run)));
  } else {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(c) : "w"(b), "x"(run), "n"(Step));
  }
  return c;
}

}  // namespace tercel::cpu::TERCEL_SET
