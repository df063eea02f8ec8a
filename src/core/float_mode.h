#pragma once

// A thread's floating-point control register: MXCSR on x86-64, FPCR on AArch64. The host program may have changed its
// rounding direction, unmasked its traps, or loaded a library that flushes denormals, and new threads inherit all that.
// Results must not depend on it, so Tercel sets its own mode while it works.
//
// Kernels include this file too, so its functions are always inlined; see backends/cpu/kernels/kernels.h.

#include <cstdint>

namespace tercel {

/// Both round to nearest, and trap nothing.
enum class FloatMode : uint64_t {
#if defined(__x86_64__)
  Ieee = 0x1f80,
  FlushDenormals = 0x9fc0,  ///< Denormal operands and results count as zero.
#elif defined(__aarch64__)
  Ieee = 0,
  FlushDenormals = 1 << 24,
#else
#error "Tercel runs on x86-64 and AArch64"
#endif
};

/// May be none of the named modes.
[[gnu::always_inline]] inline FloatMode current_float_mode() {
#if defined(__x86_64__)
  constexpr uint32_t kExceptionFlags = 0x3f;
  return static_cast<FloatMode>(__builtin_ia32_stmxcsr() & ~kExceptionFlags);
#else
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<FloatMode>(mode);
#endif
}

/// Returns the mode before. Writing the register drains the pipeline, so that is done only for a change.
[[gnu::always_inline]] inline FloatMode set_float_mode(FloatMode mode) {
  const FloatMode before = current_float_mode();
  if (before != mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode));
#else
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
  }
  return before;
}

/// Sets this thread's mode while it lives.
class FloatModeScope {
 public:
  [[gnu::always_inline]] explicit FloatModeScope(FloatMode mode) : before_(set_float_mode(mode)) {}
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  [[gnu::always_inline]] ~FloatModeScope() { set_float_mode(before_); }

 private:
  FloatMode before_;
};

}  // namespace tercel
