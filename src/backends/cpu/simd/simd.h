#pragma once

// The vectors that kernels are written in. The build defines three macros for each kernel set: TERCEL_SET is its
// namespace, TERCEL_TILES one of the constants in tiles.h, and TERCEL_LAYER the header with its instructions.
//
// Arithmetic, comparisons and `?:` are the compiler's own. A layer adds what they cannot say:
//   fma(a, b, c)           a * b + c
//   min(a, b), max(a, b)   NaN if b is
//   sqrt(x)
//   load(from, Part)       the other lanes are 0; like `store`, it touches no memory beyond the part
//   store(to, x, Part)
//   from_bytes(from), from_halves(from), to_halves(to, x)
//   widen(from)            a vector of int8, uint8, int16 or uint16, as Ints
//   store_narrow(to, x)    the low 8 or 16 bits of each lane
//   store_narrow(to, x, y) the low 8 bits of two vectors, whose lanes must fit int16
//   shuffle_bytes(table, x) each byte of x picks one of 16, or 0 if its top bit is set; only if kShufflesBytes
//   round_to_ints(x)       ties to even; x must be within 2^22
//   dot_pairs(sum, a, b)   adds to each lane the products of its two int16 in a and in b, wrapping
//   dot_quads(sum, a, b)   the same for four uint8 in a and four int8 in b; on x86 the processor must have VNNI

#include <cstdint>

#include "backends/cpu/simd/tiles.h"

/// GCC keeps an array in registers only if every loop over it is fully unrolled.
#define TERCEL_UNROLL _Pragma("GCC unroll 32")

namespace tercel::cpu::TERCEL_SET {

constexpr Tiles kTiles = TERCEL_TILES;
constexpr int kLanes = kTiles.lanes;
constexpr float kInfinity = __builtin_inff();

using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(sizeof(Vec))));
using Bits = uint32_t __attribute__((vector_size(sizeof(Vec))));

/// All the lanes of a vector.
struct Whole {};

/// The first `count` lanes, and never all of them.
struct Part {
  int count;
};

inline Vec splat(float value) {
  return value - Vec{};
}

inline Bits to_bits(Vec x) {
  return __builtin_bit_cast(Bits, x);
}

inline Vec from_bits(Bits bits) {
  return __builtin_bit_cast(Vec, bits);
}

/// Holds 0, 1, 2 and so on.
inline Ints lane_numbers() {
  Ints numbers{};
  TERCEL_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    numbers[lane] = lane;
  }
  return numbers;
}

// Unlike the intrinsics' types this aliases only floats, so a store does not make the compiler reload every pointer.
// NOLINTNEXTLINE(modernize-use-using): clang lowers alignment only in a typedef.
typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(alignof(float))));

inline Vec load(const float* from, Whole = {}) {
  return *reinterpret_cast<const UnalignedVec*>(from);
}

inline void store(float* to, Vec x, Whole = {}) {
  *reinterpret_cast<UnalignedVec*>(to) = x;
}

/// Calls `step(index, lanes)` for each vector of `count` floats. `lanes` is Whole, or a Part at the end.
template <typename Step>
void for_each_vector(int64_t count, Step step) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    step(index, Whole{});
  }
  if (index < count) {
    step(index, Part{static_cast<int>(count - index)});
  }
}

constexpr int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

}  // namespace tercel::cpu::TERCEL_SET

#include TERCEL_LAYER
