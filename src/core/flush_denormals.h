#pragma once

#include <cstdint>

namespace tercel {

/// Treats denormal floats as zero on this thread while it lives. Many cores take a hundred times longer over them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read_mode()) { write_mode(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { write_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
  static uint64_t read_mode() {
    return __builtin_ia32_stmxcsr();
  }
  static void write_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode));
  }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = uint64_t{1} << 24;  // FPCR's flush-to-zero.
  static uint64_t read_mode() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#else
#error "Tercel runs on x86-64 and AArch64"
#endif

  uint64_t saved_;
};

}  // namespace tercel
