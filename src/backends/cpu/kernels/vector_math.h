#pragma once

// exp, log, tanh, erf and rounding on float32 vectors, without branches or tables. They are accurate to a few units in
// the last place (ULP), and NaN gives NaN.
//
// Each elementary function reduces its argument to a short interval, evaluates a polynomial there, and undoes the
// reduction. For exp, x = n ln 2 + r with n an integer, so exp(x) = 2^n exp(r), and 2^n is made by writing n into a
// float's exponent field. For example, exp(5) has n = 7 and r = 0.148, and is 128 * 1.159. tanh and erf are built on
// exp(x) - 1, which keeps their relative accuracy near 0.

#include "backends/cpu/kernels/selections.h"

namespace tercel::cpu::TERCEL_SET {

constexpr uint32_t kSignBit = 0x80000000U;
constexpr int kFractionBits = 23;

// ln 2 as a sum of two floats (Cody-Waite reduction). The first has only nine significant bits, so n times it is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

constexpr float kLog2E = 1.44269502F;

// The "magic bias". Floats near 1.5 * 2^23 are 1 apart, so adding this to x rounds it to an integer n, and leaves
// n + 127 in the low bits of the sum. Shifting those into the exponent field gives the float 2^n.
constexpr float kMagicBias = 0x1.8p23F + 127;

inline Vec abs(Vec x) {
  return from_bits(to_bits(x) & ~kSignBit);
}

inline Vec copy_sign(Vec magnitude, Vec sign) {
  return from_bits((to_bits(magnitude) & ~kSignBit) | (to_bits(sign) & kSignBit));
}

inline Vec clamp(Vec x, float low, float high) {
  return clamp(x, splat(low), splat(high));
}

/// Rounds half to even. Floats from 2^23 up have no fraction, so adding 2^23 and subtracting it again rounds.
inline Vec round(Vec x) {
  const Vec size = abs(x);
  return size < 0x1p23F ? copy_sign((size + 0x1p23F) - 0x1p23F, x) : x;
}

inline Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

/// Horner's rule. The coefficients start with the constant term: polynomial(x, 1, 2, 3) is 1 + 2x + 3x^2.
template <typename... Higher>
Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

/// exp's range reduction: exp(x) = power * exp(rest), where power is a power of 2 and |rest| <= ln(2) / 2.
struct ExpParts {
  Vec power;
  Vec rest;
};

/// `power` is divided by 2^`lowering`, which lets a caller reach results outside the range of normal floats. It must
/// then lie between 2^-127, which comes out as 0, and 2^128, which comes out as infinity.
inline ExpParts exp_parts(Vec x, Vec lowering = Vec{}) {
  const Vec biased = fma(x, splat(kLog2E), splat(kMagicBias));
  const Vec exponent = biased - kMagicBias;
  const Vec rest = fma(exponent, splat(-kLn2Low), fma(exponent, splat(-kLn2High), x));
  return {from_bits(to_bits(biased - lowering) << kFractionBits), rest};
}

// exp(Sign * x), for |x| <= ln(2) / 2. This polynomial, and those below that are not a series, are minimax fits that
// minimise the result's relative error.
template <int Sign>
Vec exp_near_zero(Vec x) {
  return polynomial(x, 1.0F, Sign * 0.999999702F, 0.499991506F, Sign * 0.166676357F, 0.0418979302F,
                    Sign * 0.00829031505F);
}

inline Vec exp_from(ExpParts parts) {
  return parts.power * exp_near_zero<1>(parts.rest);
}

/// Cheaper than `exp`, but results below 1e-38 become 0, and those above 2e38 infinity, both a little early.
inline Vec quick_exp(Vec x) {
  return exp_from(exp_parts(clamp(x, -88.0F, 89.0F)));
}

/// exp(x) * 2^32, for x <= 0. The factor keeps the result a normal float where exp(x) would be denormal. It is 0 from
/// about x = -110 down.
inline Vec exp_times_2_to_32(Vec x) {
  return exp_from(exp_parts(max(splat(-110.2F), x), splat(-32)));
}

/// The sigmoid's denominator, (1 + exp(-x)) / 2^Lowering. Folding the negation and the addition into exp's own
/// multiply-adds saves two instructions. With a Lowering, it overflows only for more negative x.
template <int Lowering = 0>
Vec one_plus_exp_of_minus(Vec x) {
  constexpr float kRounder = kMagicBias - Lowering;
  x = clamp(x, -89.0F - Lowering / kLog2E, 88.0F - Lowering / kLog2E);
  const Vec biased = fma(x, splat(-kLog2E), splat(kRounder));
  const Vec exponent = biased - kRounder;
  const Vec rest = fma(exponent, splat(kLn2Low), fma(exponent, splat(kLn2High), x));
  return fma(from_bits(to_bits(biased) << kFractionBits), exp_near_zero<-1>(rest),
             splat(1.0F / (int64_t{1} << Lowering)));
}

/// 2^x, for x from -127, which gives 0, to 127.
inline Vec quick_exp2(Vec x) {
  const Vec biased = x + kMagicBias;
  const Vec rest = x - (biased - kMagicBias);
  return from_bits(to_bits(biased) << kFractionBits) *
         polynomial(rest, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F, 0.00132647424F);
}

inline Vec exp(Vec x) {
  // 2^n alone cannot reach the largest floats or the denormal ones, so a factor of 2^32 or 2^-32 is applied last.
  const Ints negative = x < 0.0F;
  const Vec scaled = exp_from(exp_parts(clamp(x, -105.0F, 89.0F), negative ? splat(-32) : splat(32)));
  return scaled * (negative ? splat(0x1p-32F) : splat(0x1p32F));
}

/// exp(x) - 1, for x up to 88, without cancellation near 0: it is power * (exp(rest) - 1) + (power - 1).
inline Vec expm1(Vec x) {
  const auto [power, rest] = exp_parts(max(splat(-88), x));
  const Vec curve = polynomial(rest, 0.49999997F, 0.166665435F, 0.0416672006F, 0.008366514F, 0.00138825225F);
  return fma(power, fma(curve, rest * rest, rest), power - 1.0F);
}

/// log(1 + x), for x from -1/2 to 1. It equals 2 atanh(s) with s = x / (x + 2), whose Taylor series converges fast.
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
  // tanh|x| = e / (e + 2), with e = exp(2|x|) - 1. From |x| = 10 on, that rounds to 1.
  const Vec e = expm1(min(splat(10), abs(x)) * 2.0F);
  return copy_sign(e / (e + 2.0F), x);
}

/// log(erfc(x)), for x >= 0. Beyond 4 it is not accurate, but keeps falling, which is enough for erf to round to 1.
inline Vec log_erfc(Vec x) {
  return x * polynomial(min(splat(4), x), -1.12837923F, -0.636616468F, -0.102814458F, 0.0193218514F, -0.000205898978F,
                        -0.00125161884F, 0.000380956772F, -4.07021034e-05F);
}

/// erf|x| = 1 - erfc|x| = -expm1(log(erfc|x|)).
inline Vec erf(Vec x) {
  return copy_sign(expm1(log_erfc(abs(x))), x);
}

}  // namespace tercel::cpu::TERCEL_SET
