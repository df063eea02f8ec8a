#pragma once

// The layer that simd.h describes, for any processor and any number of lanes.

namespace tercel::cpu::TERCEL_SET {

inline Vec fma(Vec a, Vec b, Vec c) {
  return a * b + c;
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

// A half's exponent is biased by 15 and a float's by 127, and a float has 13 more bits of fraction.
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
  // Next to 0.5 floats are as far apart as subnormal halves, so the addition does the rounding.
  const Bits subnormal = to_bits(size + 0.5F) - to_bits(splat(0.5F));
  const Bits special = size != size ? Bits{} + 0x7e00U : Bits{} + 0x7c00U;
  const Bits half = size < kSmallestNormalHalf ? subnormal : size < 0x1p16F ? normal : special;
  const Bits with_sign = half | (to_bits(x) >> 16 & 0x8000U);
  for (int lane = 0; lane < kLanes; ++lane) {
    to[lane] = static_cast<uint16_t>(with_sign[lane]);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
