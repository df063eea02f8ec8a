#pragma once

// Intel's AMX tiles, for a set whose vectors have 16 lanes, and a plain twin on which any machine can test their
// kernels. Each of the eight tile registers holds 16 rows of one vector.

#include "backends/cpu/simd/simd.h"

namespace tercel::cpu::TERCEL_SET {

constexpr int kAmxRows = 16;

#ifndef TERCEL_EMULATED

/// The calling thread's tiles, between `configure` and `release`. Other libraries on the thread give them other shapes,
/// and tiles in use slow down every context switch, so they should not be held beyond a task. Strides count bytes.
///
/// This is assembly because GCC 12's intrinsics do not say what memory they touch.
class AmxTiles {
 public:
  static void configure() { asm volatile("ldtilecfg %0" : : "m"(kShapes)); }
  static void release() { asm volatile("tilerelease"); }

  template <int M>
  void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(M));
  }

  template <int M>
  void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(M), "r"(from), "r"(stride) : "memory");
  }

  /// Loads what need not stay in the first-level cache.
  template <int M>
  void stream(const void* from, int64_t stride) {
    asm volatile("tileloaddt1 (%1,%2,1), %%tmm%c0" : : "i"(M), "r"(from), "r"(stride) : "memory");
  }

  template <int M>
  void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(M), "r"(to), "r"(stride) : "memory");
  }

  /// Adds A times B to the sums, where lanes are multiplied as by `dot_quads`.
  template <int Sums, int A, int B>
  void multiply_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }

  /// The same, where it is the bytes of A that are signed.
  template <int Sums, int A, int B>
  void multiply_signed_by_unsigned() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }

  /// The same for pairs of bfloat16, and sums that are floats.
  template <int Sums, int A, int B>
  void multiply_bfloat16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }

 private:
  struct alignas(64) Shapes {
    uint8_t palette[16];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  static constexpr Shapes kShapes{{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

#else

class AmxTiles {
 public:
  static void configure() { is_configured() = true; }
  static void release() { is_configured() = false; }

  /// The real instructions fault too.
  AmxTiles() {
    if (!is_configured()) {
      __builtin_trap();
    }
  }

  template <int M>
  void zero() {
    __builtin_memset(rows_[M], 0, sizeof(rows_[M]));
  }

  template <int M>
  void load(const void* from, int64_t stride) {
    for (int row = 0; row < kAmxRows; ++row) {
      __builtin_memcpy(&rows_[M][row], static_cast<const char*>(from) + row * stride, sizeof(Ints));
    }
  }

  template <int M>
  void stream(const void* from, int64_t stride) {
    load<M>(from, stride);
  }

  template <int M>
  void store(void* to, int64_t stride) {
    for (int row = 0; row < kAmxRows; ++row) {
      __builtin_memcpy(static_cast<char*>(to) + row * stride, &rows_[M][row], sizeof(Ints));
    }
  }

  template <int Sums, int A, int B>
  void multiply_bytes() {
    multiply(rows_[Sums], rows_[A], rows_[B], dot_quads);
  }

  template <int Sums, int A, int B>
  void multiply_signed_by_unsigned() {
    multiply(rows_[Sums], rows_[A], rows_[B], [](Ints sum, Ints a, Ints b) { return dot_quads(sum, b, a); });
  }

  template <int Sums, int A, int B>
  void multiply_bfloat16() {
    multiply(rows_[Sums], rows_[A], rows_[B], [](Ints sum, Ints a, Ints b) {
      return __builtin_bit_cast(Ints, dot_bfloat16_pairs(__builtin_bit_cast(Vec, sum), __builtin_bit_cast(Bits, a),
                                                         __builtin_bit_cast(Bits, b)));
    });
  }

 private:
  static bool& is_configured() {
    thread_local bool configured = false;
    return configured;
  }

  template <typename Dot>
  static void multiply(Ints* sums, const Ints* a, const Ints* b, Dot dot) {
    for (int row = 0; row < kAmxRows; ++row) {
      for (int k = 0; k < kLanes; ++k) {
        sums[row] = dot(sums[row], Ints{} + a[row][k], b[k]);
      }
    }
  }

  Ints rows_[8][kAmxRows];
};

#endif

}  // namespace tercel::cpu::TERCEL_SET
