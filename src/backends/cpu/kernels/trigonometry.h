#pragma once

// The trigonometric and hyperbolic functions on float32 vectors, accurate to a few units in the last place (ULP) for
// every argument.
//
// With n the integer nearest to x / pi, sin(x) = (-1)^n sin(x - n pi), and a polynomial covers what is left. The cosine
// is the same, half a turn on. For example, sin(10) has n = 3, and is -sin(0.575). The subtraction cancels nearly all
// the bits of a large x, so pi is needed to many more bits than a float has.

#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {

constexpr float kHalfPi = 1.57079637F;

/// Up to here n has at most 12 bits, so its products with the 12-bit pieces of pi are exact (Cody-Waite reduction).
constexpr float kLargestShortAngle = 4096;

/// sin(x), for |x| <= pi / 2.
inline Vec sin_near_zero(Vec x) {
  return x * polynomial(x * x, 1.0F, -0.166666597F, 0.00833306462F, -0.000198095047F, 2.60555112e-06F);
}

/// The angle within pi / 2 of 0 that has the sine of x + `turns` * pi, for any x (Payne-Hanek reduction). The product
/// of a float and a 28-bit piece of 1 / pi is exact in a double, and so is taking an even number off it.
[[gnu::noinline]] inline Vec reduce_long_angle(Vec x, double turns) {
  using Doubles = VectorOf<double, kLanes / 2>;
  using Floats = VectorOf<float, kLanes / 2>;
  static constexpr double kInversePi[]{0x1.45f306cp-2,   0x1.c9c882ap-30,  0x1.4fe13aap-60, 0x1.e8fa9a6p-88,
                                       0x1.dc0db62p-117, 0x1.2b32788p-146, 0x1.c820ff2p-176};
  // Doubles near 1.5 * 2^53 are 2 apart, so adding that rounds to an even number.
  const auto modulo_two = [](Doubles t) { return t - ((t + 0x1.8p53) - 0x1.8p53); };
  Floats halves[2];
  __builtin_memcpy(halves, &x, sizeof(x));
  for (Floats& half : halves) {
    const Doubles angle = __builtin_convertvector(half, Doubles);
    Doubles total = angle * 0.0 + turns;  // NaN for an infinite angle.
    for (const double piece : kInversePi) {
      const Doubles term = angle * piece;
      total = modulo_two(total + (term * term < 0x1p104 ? modulo_two(term) : Doubles{}));  // A larger term is even.
    }
    const Doubles folded = total > 0.5 ? 1.0 - total : total < -0.5 ? -1.0 - total : total;
    half = __builtin_convertvector(folded * 3.141592653589793, Floats);
  }
  __builtin_memcpy(&x, halves, sizeof(x));
  return x;
}

inline bool any_lane(Ints comparison) {
#ifdef TERCEL_HAS_MADDUBS
  return true_lanes(comparison) != 0;
#else
  return across_lanes(comparison, [](Ints a, Ints b) { return a | b; })[0] != 0;
#endif
}

template <bool Cosine>
Vec sine_or_cosine(Vec x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  constexpr float kInversePi = 0.318309873F;
  const Vec biased =
      Cosine ? fma(x, splat(kInversePi), splat(0.5F)) + kRounder : fma(x, splat(kInversePi), splat(kRounder));
  const Vec turns = Cosine ? (biased - kRounder) - 0.5F : biased - kRounder;
  Vec rest = fma(turns, splat(-0x1.92p+1F), x);
  rest = fma(turns, splat(-0x1.fb4p-11F), rest);
  rest = fma(turns, splat(-0x1.444p-23F), rest);
  rest = fma(turns, splat(-0x1.68c234p-38F), rest);
  rest = from_bits(to_bits(rest) ^ (to_bits(biased) << 31));
  if (const Ints is_long = abs(x) > kLargestShortAngle; any_lane(is_long)) [[unlikely]] {
    rest = is_long ? reduce_long_angle(x, Cosine ? 0.5 : 0) : rest;
  }
  // The polynomial may miss the peak by a last bit either way, and acos would make NaN of more than 1.
  const Vec sine = sin_near_zero(rest);
  return ((abs(sine) > 1.0F) | (abs(abs(rest) - kHalfPi) < 0x1p-12F)) ? copy_sign(splat(1), sine) : sine;
}

/// Beyond 1, atan|x| = pi / 2 - atan(1 / |x|).
inline Vec atan(Vec x) {
  const Vec size = abs(x);
  const Vec t = size > 1.0F ? 1.0F / size : size;
  const Vec square = t * t;
  const Vec angle = fma(t * square,
                        polynomial(square, -0.333331525F, 0.199937731F, -0.142110541F, 0.106660031F, -0.0755221024F,
                                   0.0432118066F, -0.0163678937F, 0.00292068324F),
                        t);
  return copy_sign(size > 1.0F ? kHalfPi - angle : angle, x);
}

inline Vec tan(Vec x) {
  return sine_or_cosine<false>(x) / sine_or_cosine<true>(x);
}

// In these, 1 - x is exact where it is small, as 1 - x^2 would not be.
inline Vec asin(Vec x) {
  return atan(x / sqrt((1.0F - x) * (1.0F + x)));
}

inline Vec acos(Vec x) {
  return 2.0F * atan(sqrt((1.0F - x) / (1.0F + x)));
}

/// exp(|x|) / 2, which is still finite a little beyond where exp(|x|) is.
inline Vec half_exp_of_size(Vec x) {
  const Vec root = exp(0.5F * abs(x));
  return 0.5F * root * root;
}

inline Vec cosh(Vec x) {
  const Vec half = half_exp_of_size(x);
  return half + 0.25F / half;
}

inline Vec sinh(Vec x) {
  const Vec half = half_exp_of_size(x);
  const Vec series = x * polynomial(x * x, 1.0F, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880);
  return abs(x) < 1.0F ? series : copy_sign(half - 0.25F / half, x);
}

/// log(1 + x), for any x >= 0.
inline Vec log_of_one_plus(Vec x) {
  return x < 1.0F ? log1p(x) : log(1.0F + x);
}

/// log(1 + excess), which equals log(2 x) once x is so large that its square might overflow.
inline Vec inverse_hyperbolic(Vec x, Vec excess) {
  const auto is_large = x > 0x1p24F;
  return log_of_one_plus(is_large ? x : excess) + (is_large ? splat(0.693147182F) : Vec{});
}

inline Vec asinh(Vec x) {
  const Vec size = abs(x);
  return copy_sign(inverse_hyperbolic(size, size + x * x / (1.0F + sqrt(1.0F + x * x))), x);
}

inline Vec acosh(Vec x) {
  const Vec above = x - 1.0F;
  return inverse_hyperbolic(x, above + sqrt(above) * sqrt(x + 1.0F));
}

inline Vec atanh(Vec x) {
  const Vec size = abs(x);
  return size > 1.0F ? splat(__builtin_nanf("")) : copy_sign(0.5F * log_of_one_plus(2.0F * size / (1.0F - size)), x);
}

}  // namespace tercel::cpu::TERCEL_SET
