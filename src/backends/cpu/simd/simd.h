#pragma once

// The vectors that kernels are written in. The build defines three macros for each kernel set: TERCEL_SET is its
// namespace, TERCEL_TILES one of the constants in tiles.h, and TERCEL_LAYER the header with its instructions. A set
// that also has TERCEL_HALVES computes in halves, and compiles only the files that are written in `Real`.
//
// Arithmetic, comparisons and `?:` are the compiler's own. A layer adds what they cannot say:
//   fma(a, b, c)           a * b + c
//   add_product(sum, a, b) the same, in the register of `sum`
//   min(a, b), max(a, b)   NaN if b is
//   sqrt(x)
//   load(from, Part)       the other lanes are 0; like `store`, it touches no memory beyond the part
//   store(to, x, Part)
//   from_bytes(from), from_halves(from), to_halves(to, x)
//   widen(from)            a vector of int8, uint8, int16 or uint16, as Ints
//   store_narrow(to, x)    the low 8 or 16 bits of each lane
//   store_narrow(to, x, y) the low 8 bits of two vectors, whose lanes must fit int16
//   shuffle_bytes(table, x) each byte of x picks one of kShuffledBytes, if that is not 0, or 0 if its top bit is set
//   round_to_ints(x)       ties to even; x must be within 2^22
//   dot_quads(sum, a, b)   adds to each lane the products of its four bytes in a and in b, wrapping; those of b are
//                          signed, and those of a if kSignedBytes; needs VNNI, or Arm's dot product
//   load_triples(a, b, c)  lane i starts with the bytes a[i], b[i] and c[i]; its fourth may be anything
//   permute(x, places)     lane i is x[places[i]], which must be in the same half of the vector
//
// A layer that defines TERCEL_HAS_SMALL_QUADS also has:
//   dot_small_quads(sum, a, b)  `dot_quads` on any processor, but each half of a lane saturates at 16 bits
//   dot_small_quads(sum, a, b, c, d)  also adds c times d, and each half of both together must fit 16 bits
//   true_lanes(comparison)      a bit for each lane
//
// A layer that defines TERCEL_HAS_PACKS rounds any number below -2^22 to one no larger than that, and also has:
//   pack_above(floors, a, b, c, d)  a byte for each lane in turn: how far it lies above an int16 floor, from 0 to 255
//
// A matrix product takes a run of neighbouring values from each row, and uses them in successive steps:
//   load_run<Count>(from)          in a register if kRunsFillRegisters
//   fma<Step>(run, b, c)           with that step's value in every lane
//   dot_bytes<Step>(sum, run, b)   `dot_quads`, likewise
//   dot_shorts<Step>(sum, run, b)  the same for int16, of which a step takes kShortsInStep for each lane
//   dot_bfloat16<Step>(sum, run, b) the same for floats that hold two bfloat16; needs that extension
//   multiply_blocks(sum, a, b)     adds the 2 x 2 product of two rows and two columns of eight int8; needs i8mm

#include <cstdint>

#include "backends/cpu/simd/tiles.h"

/// GCC keeps an array in registers only if every loop over it is fully unrolled.
#define TERCEL_UNROLL _Pragma("GCC unroll 32")

namespace tercel::cpu::TERCEL_SET {

constexpr Tiles kTiles = TERCEL_TILES;
constexpr int kLanes = kTiles.lanes;
constexpr float kInfinity = __builtin_inff();

template <typename T, int Count>
using VectorOf __attribute__((vector_size(Count * sizeof(T)))) = T;

#ifdef TERCEL_HALVES
using Real = Half;
#else
using Real = float;
#endif

using Vec = Real __attribute__((vector_size(kLanes * sizeof(Real))));
using Ints = int32_t __attribute__((vector_size(sizeof(Vec))));
using Bits = uint32_t __attribute__((vector_size(sizeof(Vec))));

/// All the lanes of a vector.
struct Whole {};

/// The first `count` lanes, and never all of them.
struct Part {
  int count;
};

inline Vec splat(float value) {
#ifdef TERCEL_HALVES
  const Real x = value;
  return Vec{x, x, x, x, x, x, x, x};
#else
  return value - Vec{};
#endif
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
  for (int lane = 0; lane < int{sizeof(Ints) / sizeof(int32_t)}; ++lane) {
    numbers[lane] = lane;
  }
  return numbers;
}

// Unlike the intrinsics' types this aliases only reals, so a store does not make the compiler reload every pointer.
// NOLINTNEXTLINE(modernize-use-using): clang lowers alignment only in a typedef.
typedef Real UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(alignof(Real))));

inline Vec load(const Real* from, Whole = {}) {
  return *reinterpret_cast<const UnalignedVec*>(from);
}

inline void store(Real* to, Vec x, Whole = {}) {
  *reinterpret_cast<UnalignedVec*>(to) = x;
}

/// Calls `step(index, lanes)` for each vector of `count` values. `lanes` is Whole, or a Part at the end.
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

/// Leaves the reduction of all the lanes in each lane.
template <typename V, typename Combine>
V across_lanes(V x, Combine combine) {
  TERCEL_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    V partner{};
    TERCEL_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      partner[lane] = x[lane ^ distance];
    }
    x = combine(x, partner);
  }
  return x;
}

/// Copies fewer than `2 * Piece` bytes, in pieces whose sizes the compiler knows.
template <int Piece>
void copy_few(void* to, const void* from, int count) {
  const int done = count & Piece;
  if (done != 0) {
    __builtin_memcpy(to, from, Piece);
  }
  if constexpr (Piece > 1) {
    copy_few<Piece / 2>(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, count);
  }
}

/// Makes the compiler forget how a value was made. GCC would otherwise work out all of a tile's addresses before the
/// loop, and keep them on the stack.
template <typename T>
[[gnu::always_inline]] inline void hide(T& value) {
  asm("" : "+r"(value));
}

/// An offset to a hidden pointer becomes part of an address, and not an addition.
template <typename T>
[[gnu::always_inline]] inline T* hidden(T* pointer) {
  hide(pointer);
  return pointer;
}

constexpr int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

constexpr int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}

}  // namespace tercel::cpu::TERCEL_SET

#include TERCEL_LAYER
