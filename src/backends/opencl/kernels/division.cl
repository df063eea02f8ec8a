// Correctly rounded quotients and square roots. OpenCL allows its own an error of 2.5 and 3 ulp, with which
// Floor(41 / 41) may be 0. The host defines EXACT_DIVISION where the driver has better ones. Elsewhere the driver's
// result is a first estimate for the significands, which an exact integer remainder then corrects. The remainder is
// small, so 32 bits that wrap around are enough to find it.

#define rough_quotient(a, b) ((a) / (b))
#define rough_root(x) sqrt(x)

#if defined(EXACT_DIVISION) && !defined(FLUSHES_DENORMALS)

#define exact_quotient(a, b) rough_quotient((float)(a), (float)(b))
#define exact_root(x) rough_root(x)

#else

/// |x| as an integer of 24 bits times 2^exponent. It reads the bits, since a device may flush denormals.
INLINE uint significand_of(float x, int* exponent) {
  const uint bits = as_uint(x) & 0x7FFFFFFF;
  const int shift = max((int)clz(bits) - 8, 0);
  *exponent = max((int)(bits >> 23), 1) - shift - 150;
  return bits << shift & 0x7FFFFF | 0x800000;
}

/// The bits of the float nearest to `whole` times 2^exponent. `whole` has from 26 to 28 bits, and its last is a sticky
/// bit for all that was dropped.
INLINE uint nearest_float_bits(uint whole, int exponent) {
  if (exponent + 31 - (int)clz(whole) >= -126) {
    return as_uint(ldexp(convert_float_rte(whole), exponent));
  }
  const int shift = min(-149 - exponent, 30);
  return (whole + (1U << (shift - 1)) - 1 + (whole >> shift & 1)) >> shift;
}

static float exact_quotient(float a, float b) {
  const bool is_a_zero = as_uint(a) << 1 == 0;
  const bool is_b_zero = as_uint(b) << 1 == 0;
  if (is_a_zero || is_b_zero || !isfinite(a) || !isfinite(b)) {
    // Beside a zero or an infinity, only the other operand's sign matters.
    return (is_a_zero || !isfinite(a) ? a : copysign(1.0f, a)) / (is_b_zero || !isfinite(b) ? b : copysign(1.0f, b));
  }
  int a_exponent;
  int b_exponent;
  const uint dividend = significand_of(a, &a_exponent);
  const uint divisor = significand_of(b, &b_exponent);
  uint quotient = rough_quotient((float)dividend, (float)divisor) * 0x1p26f;
  quotient += (int)rint(rough_quotient((float)as_int((dividend << 26) - quotient * divisor), (float)divisor));
  const int remainder = as_int((dividend << 26) - quotient * divisor);  // Less than the divisor, either way.
  const uint rounded_down = quotient - (remainder < 0);
  return as_float(nearest_float_bits(rounded_down | (remainder != 0), a_exponent - b_exponent - 26) |
                  (as_uint(a) ^ as_uint(b)) & 0x80000000);
}

static float exact_root(float x) {
  if (as_uint(x) - 1 >= 0x7F7FFFFF) {
    return as_uint(x) > 0x80000000 ? NAN : x;  // It is negative, a zero, or not finite.
  }
  int exponent;
  uint square = significand_of(x, &exponent);
  const int to_even = 2 - (exponent & 1);
  square <<= to_even;
  int root = rough_root((float)square) * 0x1p12f;  // Of square * 2^24, so it has 25 bits.
  int remainder = as_int((square << 24) - (uint)root * (uint)root);
  for (; remainder < 0; --root) {
    remainder += 2 * root - 1;
  }
  for (; remainder > 2 * root; ++root) {
    remainder -= 2 * root + 1;
  }
  return as_float(nearest_float_bits(2 * root | (remainder != 0), (exponent - to_even) / 2 - 13));
}

#endif

INLINE float4 exact_quotients(float4 a, float4 b) {
  return (float4)(exact_quotient(a.x, b.x), exact_quotient(a.y, b.y), exact_quotient(a.z, b.z),
                  exact_quotient(a.w, b.w));
}

INLINE float4 exact_roots(float4 x) {
  return (float4)(exact_root(x.x), exact_root(x.y), exact_root(x.z), exact_root(x.w));
}
