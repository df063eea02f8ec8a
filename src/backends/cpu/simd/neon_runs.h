#pragma once

// The GEMM steps that simd.h describes, for NEON. Its multiply-accumulates have a by-element form (fmla v0.4s, v1.4s,
// v2.s[i]), so a run of the left operand is loaded into a register once, and never broadcast. The layers write those
// instructions as volatile assembly, not as intrinsics, so that the microkernel keeps the order that it is written in:
// GCC's own schedule spills accumulators, and makes in-order cores wait for loads.

namespace tercel::cpu::TERCEL_SET {

constexpr bool kRunsFillRegisters = true;

/// Returns a scalar or a full 128-bit vector, never a 64-bit one. By-element instructions on 16-bit values can only
/// name v0 to v15, and clang takes that constraint ("x") only for a full vector.
template <int Count, typename T>
auto load_run(const T* from) {
  using Run = VectorOf<T, sizeof(Vec) / sizeof(T)>;
  if constexpr (Count == 1) {
    return *from;
  } else if constexpr (Count * sizeof(T) == sizeof(Run)) {
    Run run;
    __builtin_memcpy(&run, from, sizeof(run));
    return run;
  } else {
    static_assert(Count * sizeof(T) == sizeof(double));
    double low = 0;
    __builtin_memcpy(&low, from, sizeof(low));
    return __builtin_bit_cast(Run, VectorOf<double, 2>{low, 0});
  }
}

}  // namespace tercel::cpu::TERCEL_SET
