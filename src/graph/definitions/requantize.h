#pragma once

// The scalar definition of quantized arithmetic. Every backend must match it bit for bit.
//
// A quantized integer q stands for the real number scale * (q - zero_point). An operation sums products of such
// differences exactly, in integers, and then "requantizes" the sum to the output's scale:
//
//   output = clamp(round(sum * multiplier) + output_zero_point)
//
// For a convolution the multiplier is input_scale * weight_scale / output_scale. With scales of 0.5, 0.25 and 2 that is
// 0.0625, so a sum of 1000 is 62.5, which rounds to the even 62, and with a zero point of 3 is stored as 65.
//
// With 8-bit inputs that product is taken in float32 (XNNPACK's "fp32" requantization). With 16-bit inputs it is taken
// in fixed point, with a single rounding.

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

/// The range of an integer type. That of uint64 is capped at the largest int64.
IntegerRange range_of(DataType type);

/// int8, uint8, int16 or uint16.
constexpr bool is_quantized_type(DataType type) {
  return is_integer(type) && size_of(type) <= 2;
}

/// Throws unless the scales are finite, the zero points fit the type, and there is one of each for the tensor or for
/// each position along the axis. A scale may be negative or zero.
void check_quantization(const Quantization& quantization, const TensorInfo& integers);

/// A channel's parameter, from a list that is either per-channel or per-tensor (one entry).
template <typename T>
T for_channel(const std::vector<T>& values, int64_t channel) {
  return values[values.size() == 1 ? 0 : static_cast<size_t>(channel)];
}

/// The float32 multiplier of 8-bit operations. It is capped, since infinity times a sum of 0 would be NaN.
inline float narrow_multiplier(double multiplier) {
  return static_cast<float>(std::min(multiplier, 0x1p60));
}

/// The last step of every quantized operation: round half to even, add the zero point, and clamp to the output's range,
/// which includes any fused ReLU.
inline int32_t round_to_output(float value, const IntegerArithmetic& arithmetic) {
  const float clamped = std::clamp(value, static_cast<float>(arithmetic.output_min - arithmetic.output_zero_point),
                                   static_cast<float>(arithmetic.output_max - arithmetic.output_zero_point));
  return static_cast<int32_t>(std::lrintf(clamped)) + arithmetic.output_zero_point;
}

/// The fixed-point multiplier of 16-bit operations: mantissa / 2^shift, with a 31-bit mantissa.
struct WideMultiplier {
  int64_t mantissa;
  int shift;
};

WideMultiplier wide_multiplier(double multiplier);

/// Requantizes an exact sum. For an 8-bit input it rounds float32(sum) * float32(multiplier). A 16-bit input's sums
/// would lose too many bits in a float, so there it multiplies exactly by a WideMultiplier, and rounds in the shift.
class Requantizer {
 public:
  Requantizer(double multiplier, DataType input_type);

  int32_t operator()(int64_t sum, const IntegerArithmetic& arithmetic) const {
    if (!is_fixed_point_) {
      return round_to_output(static_cast<float>(sum) * float_multiplier_, arithmetic);
    }
    __extension__ using Wide = __int128;
    const bool fits_64_bits = sum == static_cast<int32_t>(sum) && fixed_multiplier_.shift < 63;
    return fits_64_bits ? in_fixed_point<int64_t>(sum, arithmetic) : in_fixed_point<Wide>(sum, arithmetic);
  }

 private:
  template <typename Product>
  int32_t in_fixed_point(int64_t sum, const IntegerArithmetic& arithmetic) const {
    const auto [mantissa, shift] = fixed_multiplier_;
    const Product product = Product{sum} * mantissa;
    // Adding just under a half rounds ties down. Adding the quotient's low bit too rounds them up when that is odd.
    const Product almost_half = (Product{1} << (shift - 1)) - 1;
    const Product quotient_is_odd = product >> shift & 1;
    const Product rounded = (product + almost_half + quotient_is_odd) >> shift;
    return static_cast<int32_t>(
        std::clamp<Product>(rounded + arithmetic.output_zero_point, arithmetic.output_min, arithmetic.output_max));
  }

  bool is_fixed_point_;
  float float_multiplier_;
  WideMultiplier fixed_multiplier_;
};

/// Add, or Sub with `b_multiplier` negated. The zero points have been subtracted from `a` and `b`. Each product is
/// rounded to float32 before the addition, so a backend must not use a fused multiply-add.
inline int32_t quantized_add(int32_t a, float a_multiplier, int32_t b, float b_multiplier,
                             const IntegerArithmetic& arithmetic) {
  return round_to_output(static_cast<float>(a) * a_multiplier + static_cast<float>(b) * b_multiplier, arithmetic);
}

/// Softmax's exponentials in Q30 fixed point, indexed by how far an element lies below the row's maximum:
/// round(exp(-distance * scale) * 2^30).
std::vector<int32_t> softmax_table(double scale, DataType input_type);

/// The float32 by which Softmax multiplies float32(numerator), given the exact sum of the numerators.
inline float softmax_multiplier(int64_t sum, const IntegerArithmetic& arithmetic) {
  return narrow_multiplier(arithmetic.multipliers[1]) / static_cast<float>(sum);
}

/// The fractional bits of a linear Resize's fixed-point weights. Along an axis, the second tap weighs round(weight *
/// 2^bits), and the first the rest of 2^bits. For 8-bit data on two axes that makes 8 + 11 + 11 bits, which fit int32.
constexpr int resize_weight_bits(DataType input_type) {
  return size_of(input_type) == 1 ? 11 : 20;
}

}  // namespace tercel
