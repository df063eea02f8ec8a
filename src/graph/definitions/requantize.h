#pragma once

// The arithmetic of quantized operations, on one element. Every backend must match it bit for bit.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tercel/sdk/descriptors/quantization.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel {

struct IntegerRange {
  int64_t min;
  int64_t max;
};

/// Of an integer type. uint64 is cut at the largest int64.
IntegerRange range_of(DataType type);

/// int8, uint8, int16 or uint16.
constexpr bool is_quantized_type(DataType type) {
  return is_integer(type) && size_of(type) <= 2;
}

/// Throws unless the scales are finite, the zero points fit the type, and there is one of each for the tensor or for
/// each position along the axis. A scale may be negative or zero.
void check_quantization(const Quantization& quantization, const TensorInfo& integers);

/// The entry for a channel, in a list that has one for each or one for all.
template <typename T>
T for_channel(const std::vector<T>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : static_cast<size_t>(channel)];
}

/// A multiplier as 8-bit operations use it. It is kept finite, so that a sum of 0 gives 0.
inline float narrow_multiplier(double multiplier) {
  return static_cast<float>(std::min(multiplier, 0x1p60));
}

/// The end of every quantized operation: round half to even, add the zero point, clamp.
inline int32_t round_to_output(float value, const IntegerArithmetic& arithmetic) {
  const float clamped = std::clamp(value, static_cast<float>(arithmetic.output_min - arithmetic.output_zero_point),
                                   static_cast<float>(arithmetic.output_max - arithmetic.output_zero_point));
  return static_cast<int32_t>(std::lrintf(clamped)) + arithmetic.output_zero_point;
}

/// A multiplier as 16-bit operations use it: mantissa / 2^shift.
struct WideMultiplier {
  int64_t mantissa;
  int shift;
};

WideMultiplier wide_multiplier(double multiplier);

/// Takes an exact sum to the output's scale. For an 8-bit input that is float32(sum) * float32(multiplier). A 16-bit
/// input's sums do not fit a float, so there the multiplier is a 31-bit integer and a shift, and the product is exact.
class Requantizer {
 public:
  Requantizer(double multiplier, DataType input_type);

  int32_t operator()(int64_t sum, const IntegerArithmetic& arithmetic) const {
    return wide_ ? by_shift(sum, arithmetic) : round_to_output(static_cast<float>(sum) * narrow_, arithmetic);
  }

 private:
  int32_t by_shift(int64_t sum, const IntegerArithmetic& arithmetic) const;

  bool wide_;
  float narrow_;
  WideMultiplier exact_;
};

/// Add, or Sub with `b_multiplier` negated. The operands are less their zero points; nothing is fused.
inline int32_t quantized_add(int32_t a, float a_multiplier, int32_t b, float b_multiplier,
                             const IntegerArithmetic& arithmetic) {
  return round_to_output(static_cast<float>(a) * a_multiplier + static_cast<float>(b) * b_multiplier, arithmetic);
}

/// Softmax's numerators, by an element's distance below the largest: round(exp(-distance * scale) * 2^30).
std::vector<int32_t> softmax_table(double scale, DataType input_type);

/// The float32 by which Softmax multiplies float32(numerator), given the exact sum of the numerators.
inline float softmax_multiplier(int64_t sum, const IntegerArithmetic& arithmetic) {
  return narrow_multiplier(arithmetic.multipliers[1]) / static_cast<float>(sum);
}

/// A linear Resize weighs its second tap along an axis by round(weight * 2^bits), and its first by the rest of 2^bits.
/// With two axes, an 8-bit sum then fits int32.
constexpr int resize_weight_bits(DataType input_type) {
  return size_of(input_type) == 1 ? 11 : 20;
}

}  // namespace tercel
