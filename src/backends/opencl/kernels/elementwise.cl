// Functions of floats, and quantized sums and products. An indexer's first operand is the output.

#include "functions.cl"
#include "numbers.cl"

#ifdef FLOATS

kernel void unary(TENSORS(2, (y, x)), Indexer indexer, Function function, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  const float4 x = load((global Stored*)DATA(x) + place.at[1], indexer.strides[0].of[1], place.count, (Coding){0});
  store(apply(function, x), (global Stored*)DATA(y) + place.at[0], indexer.strides[0].of[0], place.count);
}

#ifdef ALL_FUNCTIONS
static float rare_pair(int operation, float a, float b) {
  switch (operation) {
    case kFloorDiv: {
      // The quotient may have been rounded up to a whole number.
      const float whole = floor(exact_quotient(a, b));
      const float rest = fma(-whole, b, a);
      return fabs(whole) <= 0x1p24f && (b > 0 ? rest < 0 : rest > 0) ? whole - 1 : whole;
    }
    case kPow:
      return pow(a, b);
    case kAtan2: {
      // A driver's own may underflow inside, at a tiny angle or in the reciprocal of a huge operand.
      const float scale = fmax(fabs(a), fabs(b)) > 0x1p100f ? 0x1p-32f : 1;
      return b > 0 && fabs(a) < b * 0x1p-30f ? exact_quotient(a, b) : atan2(a * scale, b * scale);
    }
    default: {
      const float rest = fmod(a, b);
      return operation == kFloorMod && rest != 0 && rest < 0 != b < 0 ? rest + b : rest;
    }
  }
}
#endif

INLINE float4 combine_floats(int operation, float4 a, float4 b) {
  switch (operation) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return exact_quotients(a, b);
    case kMax:
      return larger(a, b);
    case kMin:
      return -larger(-a, -b);
    case kPRelu:
      return select(a, a * b, a < 0.0f);
  }
#ifdef ALL_FUNCTIONS
#pragma unroll 1
  for (int lane = 0; lane < 4; ++lane) {
    a = (float4)(a.yzw, rare_pair(operation, a.x, b.x));
    b = b.yzwx;
  }
#endif
  return a;
}

#ifdef FLUSHES_DENORMALS
/// For operands of which one is tiny. `plain` is what the device makes of them.
static float combine_tiny(int operation, float a, float b, float plain) {
  const bool are_small = fabs(a) < 1 && fabs(b) < 1;
  switch (operation) {
    case kAdd:
      return are_small ? shrunk(magnified(a) + magnified(b)) : plain;
    case kSub:
      return are_small ? shrunk(magnified(a) - magnified(b)) : plain;
    case kMax:
      return isnan(plain) ? plain : is_less(a, b) ? b : a;
    case kMin:
      return isnan(plain) ? plain : is_less(b, a) ? b : a;
    case kPRelu:
    case kMul:
      if (operation == kPRelu && !is_less(a, 0)) {
        return a;
      }
      return fabs(plain) > 0 && isfinite(plain)
                 ? plain
                 : shrunk(is_tiny_bits(as_uint(a)) ? magnified(a) * b : a * magnified(b));
#ifdef ALL_FUNCTIONS
    case kFloorDiv:
    case kAtan2:
      return fabs(a) < 0x1p60f && fabs(b) < 0x1p60f ? rare_pair(operation, magnified(a), magnified(b)) : plain;
    case kMod:
    case kFloorMod:
      // The magnified b is a multiple of b, so it leaves the same remainder.
      a = fabs(a) < 1 ? a : fmod(a, magnified(b));
      return fabs(b) < 0x1p60f ? shrunk(rare_pair(operation, magnified(a), magnified(b))) : plain;
    case kPow:
      return is_denormal(a) ? pow(copysign(1.0f, a), b) * pow(exact_root(fabs(a)), 2 * b) : plain;
#endif
  }
  return plain;
}
#endif

INLINE Sum4 combine(int operation, Sum4 a, Sum4 b, Multiplier first, Multiplier second, OutputRange range) {
  float4 results = combine_floats(operation, a, b);
#ifdef FLUSHES_DENORMALS
  int4 has_tiny = is_tiny_bits(as_uint4(a)) | is_tiny_bits(as_uint4(b));
  if (any(has_tiny)) {
#pragma unroll 1
    for (int lane = 0; lane < 4; ++lane) {
      results = (float4)(results.yzw, has_tiny.x ? combine_tiny(operation, a.x, b.x, results.x) : results.x);
      has_tiny = has_tiny.yzwx;
      a = a.yzwx;
      b = b.yzwx;
    }
  }
#endif
  return results;
}

#else

INLINE Sum4 combine(int operation, Sum4 a, Sum4 b, Multiplier first, Multiplier second, OutputRange range) {
  if (operation == kMul) {
    return requantize4(a * b, first, range);
  }
  const float4 sum = convert_float4(a) * first.narrow + convert_float4(operation == kSub ? -b : b) * second.narrow;
  return (Sum4)(round_to_output(sum.x, range), round_to_output(sum.y, range), round_to_output(sum.z, range),
                round_to_output(sum.w, range));
}

#endif

kernel void binary(TENSORS(3, (y, a, b)), Indexer indexer, int operation, Coding a_coding, Coding b_coding,
                   Multiplier first, Multiplier second, OutputRange range, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  const Sum4 a = load((global Stored*)DATA(a) + place.at[1], indexer.strides[0].of[1], place.count, a_coding);
  const Sum4 b = load((global Stored*)DATA(b) + place.at[2], indexer.strides[0].of[2], place.count, b_coding);
  store(combine(operation, a, b, first, second, range), (global Stored*)DATA(y) + place.at[0], indexer.strides[0].of[0],
        place.count);
}
