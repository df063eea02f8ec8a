#pragma once

// The sums of byte pairs that simd.h describes, for layers that have no instruction for them.

namespace tercel::cpu::TERCEL_SET {

inline Ints add_byte_pairs(Ints sums, Ints a, Ints b) {
  using Shorts = VectorOf<int16_t, 2 * kLanes>;
  using UnsignedShorts = VectorOf<uint16_t, 2 * kLanes>;
  const auto x = __builtin_bit_cast(UnsignedShorts, a);
  const auto y = __builtin_bit_cast(UnsignedShorts, b);
  const auto high_byte = [](UnsignedShorts pair) {
    return __builtin_bit_cast(UnsignedShorts, __builtin_bit_cast(Shorts, pair) >> 8);
  };
  return __builtin_bit_cast(
      Ints, __builtin_bit_cast(UnsignedShorts, sums) + (x & 0xff) * high_byte(y << 8) + (x >> 8) * high_byte(y));
}

inline Ints sum_of_halves(Ints x) {
  return (__builtin_bit_cast(Ints, __builtin_bit_cast(Bits, x) << 16) >> 16) + (x >> 16);
}

}  // namespace tercel::cpu::TERCEL_SET
