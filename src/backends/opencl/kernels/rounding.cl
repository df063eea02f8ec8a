// Division and requantization. They decide integers, and so must match the host's bit for bit.

/// |x| as an integer of 24 bits times 2^exponent. It reads the bits, since a device may flush denormals.
INLINE uint significand_of(float x, int* exponent) {
  const uint bits = as_uint(x) & 0x7FFFFFFF;
  const int shift = max((int)clz(bits) - 8, 0);
  *exponent = max((int)(bits >> 23), 1) - shift - 150;
  return bits << shift & 0x7FFFFF | 0x800000;
}

/// a / b, correctly rounded, which OpenCL's own division need not be.
INLINE float exact_quotient(float a, float b) {
  const bool is_a_zero = as_uint(a) << 1 == 0;
  const bool is_b_zero = as_uint(b) << 1 == 0;
  if (is_a_zero || is_b_zero || !isfinite(a) || !isfinite(b)) {
    // Beside a zero or an infinity, only the other operand's sign matters.
    return (is_a_zero || !isfinite(a) ? a : copysign(1.0f, a)) / (is_b_zero || !isfinite(b) ? b : copysign(1.0f, b));
  }
  int a_exponent;
  int b_exponent;
  const ulong dividend = (ulong)significand_of(a, &a_exponent) << 27;
  const ulong divisor = significand_of(b, &b_exponent);
  const uint quotient = dividend / divisor;
  // The quotient has three bits or more beyond a float's, and the last is a sticky bit for the remainder.
  const float rounded = convert_float_rte(quotient | (uint)(quotient * divisor != dividend));
  const int exponent = a_exponent - b_exponent - 27;
  return as_float(as_uint(ldexp(rounded, exponent)) | (as_uint(a) ^ as_uint(b)) & 0x80000000);
}

INLINE int round_to_output(float value, OutputRange range) {
  const float clamped = fmin(fmax(value, (float)(range.min - range.zero_point)), (float)(range.max - range.zero_point));
  return (int)rint(clamped) + range.zero_point;
}

/// For 8-bit data.
INLINE int requantize_narrow(float sum, Multiplier multiplier, OutputRange range) {
  return round_to_output(sum * multiplier.narrow, range);
}

/// For 16-bit data: sum * mantissa / 2^shift, with an exact product and ties to even.
INLINE int requantize_wide(long sum, Multiplier multiplier, OutputRange range) {
  const ulong low = abs(sum) * multiplier.mantissa;
  const ulong high = mul_hi(abs(sum), (ulong)multiplier.mantissa);
  const int shift = multiplier.shift - 2;  // Keeps a rounding bit and a sticky bit.
  const bool is_short = shift < 64;        // OpenCL takes a shift's count modulo 64.
  const bool is_huge = is_short && high >> shift != 0;
  const ulong kept = is_short ? high << -shift | low >> shift : high >> shift;
  const ulong lost = is_short ? low << -shift : low | (high & ((1UL << shift) - 1));
  const long quarters = is_huge || kept > 1UL << 32 ? 1L << 32 : (long)(kept | (lost != 0));
  const long rounded = (quarters + 1 + (quarters >> 2 & 1)) >> 2;
  return clamp((sum < 0 ? -rounded : rounded) + range.zero_point, (long)range.min, (long)range.max);
}
