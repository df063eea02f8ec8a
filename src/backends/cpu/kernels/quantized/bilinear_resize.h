#pragma once

// Bilinear resize of 8-bit integers, with fixed-point weights, in two passes. `blend_lines` interpolates vertically
// into int32 sums, and `blend_pixels` interpolates those horizontally and requantizes.

#include "backends/cpu/kernels/quantized/row_access.h"

namespace tercel::cpu::TERCEL_SET::quantized {

template <typename T>
[[gnu::flatten]] void blend_lines(const LineBlendArgs& args) {
  const auto* first = static_cast<const T*>(args.lines[0]);
  const auto* second = static_cast<const T*>(args.lines[1]);
  const int32_t first_weight = args.weights[0];
  const int32_t second_weight = args.weights[1];
  const int32_t zero_points = args.zero_point * (first_weight + second_weight);
  fill_row(static_cast<int32_t*>(args.sums), args.count, [=](int64_t at, auto lanes) {
    return load_ints(first + at, lanes) * first_weight + load_ints(second + at, lanes) * second_weight - zero_points;
  });
}

/// In unsigned arithmetic, since the lanes past the end of a row hold arbitrary values, and may overflow.
inline Ints weighted_sum(Ints a, Ints a_weight, Ints b, Ints b_weight) {
  const auto bits = [](Ints x) { return __builtin_bit_cast(Bits, x); };
  return __builtin_bit_cast(Ints, bits(a) * bits(a_weight) + bits(b) * bits(b_weight));
}

[[gnu::flatten]] inline void blend_pixels(const PixelBlendArgs& args) {
  static_assert(sizeof(Ints) <= kBlendPadding);
  const Rescaler rescale(args.rescale);
  const auto* sums = static_cast<const int32_t*>(args.sums);
  const auto weight = [weights = args.weights](int64_t tap) { return static_cast<int32_t>(weights[tap]); };
  if (args.columns == 1) {
    const auto blended = [=, offsets = args.offsets](int64_t row) {
      return sums[offsets[2 * row]] * weight(2 * row) + sums[offsets[2 * row + 1]] * weight(2 * row + 1);
    };
    return fill_from_scalars(output_row<uint8_t>(args.output, 0), args.output.stride, args.rows, blended, rescale);
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    const int32_t* first = sums + args.offsets[2 * row];
    const int32_t* second = sums + args.offsets[2 * row + 1];
    const Ints first_weight = Ints{} + weight(2 * row);
    const Ints second_weight = Ints{} + weight(2 * row + 1);
    fill_row(output_row<uint8_t>(args.output, row), args.columns, [&](int64_t at, auto) {
      return rescale(weighted_sum(load_ints(first + at), first_weight, load_ints(second + at), second_weight));
    });
  }
}

}  // namespace tercel::cpu::TERCEL_SET::quantized
