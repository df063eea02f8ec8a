#pragma once

// Elementary functions on vectors, within a few units in the last place. NaN gives NaN.

#include "backends/cpu/kernels/selections.h"

namespace tercel::cpu::TERCEL_SET {

constexpr uint32_t kSignBit = 0x80000000U;
constexpr int kFractionBits = 23;

// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

constexpr float kLog2E = 1.44269502F;

// Adding this rounds to an integer, and leaves that integer, biased as an exponent is, in the low bits.
constexpr float kExponentRounder = 0x1.8p23F + 127;

inline Vec abs(Vec x) {
  return from_bits(to_bits(x) & ~kSignBit);
}

inline Vec copy_sign(Vec magnitude, Vec sign) {
  return from_bits((to_bits(magnitude) & ~kSignBit) | (to_bits(sign) & kSignBit));
}

inline Vec clamp(Vec x, float low, float high) {
  return clamp(x, splat(low), splat(high));
}

/// Half to even. Floats from 2^23 up have no fraction, so adding that much rounds.
inline Vec round(Vec x) {
  const Vec size = abs(x);
  return size < 0x1p23F ? copy_sign((size + 0x1p23F) - 0x1p23F, x) : x;
}

inline Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

/// The coefficients start with the constant term.
template <typename... Higher>
Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

/// exp(x) = power * exp(rest), where power is a power of 2 and |rest| <= ln(2) / 2.
struct ExpParts {
  Vec power;
  Vec rest;
};

/// The power is lowered by a factor of 2^`lowering`, and must then lie between 2^-127, which comes out as 0, and 2^128,
/// which comes out as infinity.
inline ExpParts exp_parts(Vec x, Vec lowering = Vec{}) {
  const Vec biased = fma(x, splat(kLog2E), splat(kExponentRounder));
  const Vec exponent = biased - kExponentRounder;
  const Vec rest = fma(exponent, splat(-kLn2Low), fma(exponent, splat(-kLn2High), x));
  return {from_bits(to_bits(biased - lowering) << kFractionBits), rest};
}

// This polynomial and those below are minimax fits, for relative error in the result.
template <int Sign>
Vec exp_near_zero(Vec x) {
  return polynomial(x, 1.0F, Sign * 0.999999702F, 0.499991506F, Sign * 0.166676357F, 0.0418979302F,
                    Sign * 0.00829031505F);
}

inline Vec exp_from(ExpParts parts) {
  return parts.power * exp_near_zero<1>(parts.rest);
}

/// Gives 0 from 1e-38 down and infinity from 2e38 up, which is a little early.
inline Vec quick_exp(Vec x) {
  return exp_from(exp_parts(clamp(x, -88.0F, 89.0F)));
}

/// exp(x) * 2^32, for x up to 0. It stays normal where exp(x) is denormal, and is 0 from -110 down.
inline Vec raised_exp(Vec x) {
  return exp_from(exp_parts(max(splat(-110.2F), x), splat(-32)));
}

/// (1 + exp(-x)) / 2^Lowering, in two steps fewer than by `quick_exp`. The lowering puts off its overflow.
template <int Lowering = 0>
Vec one_plus_exp_of_minus(Vec x) {
  constexpr float kRounder = kExponentRounder - Lowering;
  x = clamp(x, -89.0F - Lowering / kLog2E, 88.0F - Lowering / kLog2E);
  const Vec biased = fma(x, splat(-kLog2E), splat(kRounder));
  const Vec exponent = biased - kRounder;
  const Vec rest = fma(exponent, splat(kLn2Low), fma(exponent, splat(kLn2High), x));
  return fma(from_bits(to_bits(biased) << kFractionBits), exp_near_zero<-1>(rest),
             splat(1.0F / (int64_t{1} << Lowering)));
}

/// For x from -127, which gives 0, to 127.
inline Vec quick_exp2(Vec x) {
  const Vec biased = x + kExponentRounder;
  const Vec rest = x - (biased - kExponentRounder);
  return from_bits(to_bits(biased) << kFractionBits) *
         polynomial(rest, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F, 0.00132647424F);
}

inline Vec exp(Vec x) {
  // Scaling in two steps reaches the largest floats and the subnormal ones.
  const Ints negative = x < 0.0F;
  const Vec scaled = exp_from(exp_parts(clamp(x, -105.0F, 89.0F), negative ? splat(-32) : splat(32)));
  return scaled * (negative ? splat(0x1p-32F) : splat(0x1p32F));
}

/// exp(x) - 1, for x up to 88.
inline Vec expm1(Vec x) {
  const auto [power, rest] = exp_parts(max(splat(-88), x));
  const Vec curve = polynomial(rest, 0.49999997F, 0.166665435F, 0.0416672006F, 0.008366514F, 0.00138825225F);
  return fma(power, fma(curve, rest * rest, rest), power - 1.0F);
}

/// log(1 + x), for x from -1/2 to 1: the series of 2 atanh(s).
inline Vec log1p(Vec x) {
  const Vec s = x / (x + 2.0F);
  return s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

inline Vec log(Vec x) {
  const Ints subnormal = x < 0x1p-126F;
  const Bits bits = to_bits(subnormal ? x * 0x1p23F : x);
  // x = 2^exponent * fraction, with the fraction between sqrt(1/2) and sqrt(2).
  const Ints power = __builtin_bit_cast(Ints, bits - to_bits(splat(0.707106769F))) >> kFractionBits;
  const Vec fraction = from_bits(bits - (__builtin_bit_cast(Bits, power) << kFractionBits));
  const Vec exponent = __builtin_convertvector(power + (subnormal & -23), Vec);
  const Vec finite = fma(exponent, splat(kLn2High), fma(exponent, splat(kLn2Low), log1p(fraction - 1.0F)));
  const Vec not_positive = x == 0.0F ? splat(-kInfinity) : splat(__builtin_nanf(""));
  return x > 0.0F ? (x < kInfinity ? finite : x) : not_positive;
}

inline Vec tanh(Vec x) {
  // From 10 on the result rounds to 1.
  const Vec e = expm1(min(splat(10), abs(x)) * 2.0F);
  return copy_sign(e / (e + 2.0F), x);
}

/// log(erfc(x)), for x >= 0. Beyond 4, where erf rounds to 1, it only keeps falling.
inline Vec log_erfc(Vec x) {
  return x * polynomial(min(splat(4), x), -1.12837923F, -0.636616468F, -0.102814458F, 0.0193218514F, -0.000205898978F,
                        -0.00125161884F, 0.000380956772F, -4.07021034e-05F);
}

inline Vec erf(Vec x) {
  return copy_sign(expm1(log_erfc(abs(x))), x);
}

}  // namespace tercel::cpu::TERCEL_SET
