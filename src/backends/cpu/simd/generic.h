#pragma once

// The layer that simd.h describes, for any processor and any number of lanes.

namespace tercel::cpu::TERCEL_SET {

inline Vec fma(Vec a, Vec b, Vec c) {
  return a * b + c;
}

inline Vec add_product(Vec sum, Vec a, Vec b) {
  return fma(a, b, sum);
}

inline Vec min(Vec a, Vec b) {
  return a < b ? a : b;
}

inline Vec max(Vec a, Vec b) {
  return a > b ? a : b;
}

inline Vec sqrt(Vec x) {
  for (int lane = 0; lane < kLanes; ++lane) {
    x[lane] = __builtin_sqrtf(x[lane]);
  }
  return x;
}

inline Vec load(const float* from, Part part) {
  Vec x{};
  for (int lane = 0; lane < kLanes - 1 && lane < part.count; ++lane) {
    x[lane] = from[lane];
  }
  return x;
}

inline void store(float* to, Vec x, Part part) {
  for (int lane = 0; lane < kLanes - 1 && lane < part.count; ++lane) {
    to[lane] = x[lane];
  }
}

inline Vec from_bytes(const uint8_t* from) {
  Ints values{};
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = from[lane];
  }
  return __builtin_convertvector(values, Vec);
}

// float16's exponent is biased by 15 and float32's by 127, and float32 has 13 more bits of fraction.
constexpr uint32_t kHalfRebias = (127U - 15U) << 23;
constexpr int kHalfShift = 13;
constexpr float kSmallestNormalHalf = 0x1p-14F;

inline Vec from_halves(const uint16_t* from) {
  Bits half{};
  for (int lane = 0; lane < kLanes; ++lane) {
    half[lane] = from[lane];
  }
  const Bits magnitude = half & 0x7fffU;
  const Bits normal = (magnitude << kHalfShift) + kHalfRebias;
  const Bits subnormal = to_bits(from_bits(normal + (1U << 23)) - kSmallestNormalHalf);
  const Bits value = magnitude < 0x400U ? subnormal : magnitude < 0x7c00U ? normal : normal + kHalfRebias;
  return from_bits(value | (half & 0x8000U) << 16);
}

inline void to_halves(uint16_t* to, Vec x) {
  const Bits magnitude = to_bits(x) & 0x7fffffffU;
  const Vec size = from_bits(magnitude);
  const Bits normal = (magnitude - kHalfRebias + 0xfffU + (magnitude >> kHalfShift & 1U)) >> kHalfShift;
  // Just above 0.5, floats are 2^-24 apart, as float16's denormals are, so the addition does the rounding.
  const Bits subnormal = to_bits(size + 0.5F) - to_bits(splat(0.5F));
  const Bits special = size != size ? Bits{} + 0x7e00U : Bits{} + 0x7c00U;
  const Bits half = size < kSmallestNormalHalf ? subnormal : size < 0x1p16F ? normal : special;
  const Bits with_sign = half | (to_bits(x) >> 16 & 0x8000U);
  for (int lane = 0; lane < kLanes; ++lane) {
    to[lane] = static_cast<uint16_t>(with_sign[lane]);
  }
}

template <typename T>
Ints widen(const T* from) {
  T __attribute__((vector_size(kLanes * sizeof(T)))) values;
  __builtin_memcpy(&values, from, sizeof(values));
  return __builtin_convertvector(values, Ints);
}

template <typename T>
void store_narrow(T* to, Ints x) {
  using Narrow __attribute__((vector_size(kLanes * sizeof(T)))) = T;
  const Narrow values = __builtin_convertvector(x, Narrow);
  __builtin_memcpy(to, &values, sizeof(values));
}

inline void store_narrow(uint8_t* to, Ints x, Ints y) {
  store_narrow(to, x);
  store_narrow(to + kLanes, y);
}

constexpr int kShuffledBytes = 0;

inline Ints round_to_ints(Vec x) {
  // The magic bias: floats of this size are 1 apart, so the addition rounds, and the low bits hold the integer.
  constexpr float kRounder = 0x1.8p23F;
  return __builtin_bit_cast(Ints, to_bits(x + kRounder) - to_bits(splat(kRounder)));
}

/// The signed number in `width` bits of each lane, from bit `first` up.
inline Bits signed_field(Ints x, int first, int width) {
  const Bits at_top = __builtin_bit_cast(Bits, x) << (32 - first - width);
  return __builtin_bit_cast(Bits, __builtin_bit_cast(Ints, at_top) >> (32 - width));
}

inline Ints dot_pairs(Ints sum, Ints a, Ints b) {
  const Bits products =
      signed_field(a, 0, 16) * signed_field(b, 0, 16) + signed_field(a, 16, 16) * signed_field(b, 16, 16);
  return __builtin_bit_cast(Ints, __builtin_bit_cast(Bits, sum) + products);
}

inline Ints dot_quads(Ints sum, Ints a, Ints b) {
  Bits total = __builtin_bit_cast(Bits, sum);
  for (int first = 0; first < 32; first += 8) {
    total += (__builtin_bit_cast(Bits, a) >> first & 0xffU) * signed_field(b, first, 8);
  }
  return __builtin_bit_cast(Ints, total);
}

inline Ints load_triples(const uint8_t* a, const uint8_t* b, const uint8_t* c) {
  return widen(a) | widen(b) << 8 | widen(c) << 16;
}

inline Vec dot_bfloat16_pairs(Vec sum, Bits a, Bits b) {
  return sum + from_bits(a & 0xffff0000U) * from_bits(b & 0xffff0000U) + from_bits(a << 16) * from_bits(b << 16);
}

inline Vec permute(Vec x, Ints places) {
  Vec permuted{};
  for (int lane = 0; lane < kLanes; ++lane) {
    permuted[lane] = x[places[lane]];
  }
  return permuted;
}

// An emulation of x86's vpmaddubsw path, with its 16-bit saturation. It is slow, and only lets tests run those kernels.
#ifdef TERCEL_EMULATED
#define TERCEL_HAS_MADDUBS

inline Ints dot_quads_in_int16(Ints sum, Ints a, Ints b, Ints c = Ints{}, Ints d = Ints{}) {
  Bits total = __builtin_bit_cast(Bits, sum);
  for (int first = 0; first < 32; first += 16) {
    const auto half = static_cast<int32_t>(0xffffU << first);
    const Ints pair = dot_quads(dot_quads(Ints{}, a & half, b), c & half, d);
    total += __builtin_bit_cast(Bits, pair < INT16_MIN   ? Ints{} + INT16_MIN
                                      : pair > INT16_MAX ? Ints{} + INT16_MAX
                                                         : pair);
  }
  return __builtin_bit_cast(Ints, total);
}

inline uint32_t true_lanes(Ints comparison) {
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    bits |= (comparison[lane] & 1U) << lane;
  }
  return bits;
}
#endif

}  // namespace tercel::cpu::TERCEL_SET

#include "backends/cpu/simd/broadcast_runs.h"
#include "backends/cpu/simd/portable_pairs.h"
