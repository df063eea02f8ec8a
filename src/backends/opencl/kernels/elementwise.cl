// Functions of floats, and quantized sums and products. An indexer's first operand is the output.

#include "functions.cl"
#include "numbers.cl"

#ifdef FLOATS

kernel void unary(TENSORS(y, x), Indexer indexer, Function function, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  const float4 x = load((global Stored*)DATA(x) + place.at[1], indexer.strides[0][1], place.count, (Coding){0});
  store(apply(function, x), (global Stored*)DATA(y) + place.at[0], indexer.strides[0][0], place.count);
}

#ifdef ALL_FUNCTIONS
static float rare_pair(int operation, float a, float b) {
  switch (operation) {
    case kFloorDiv: {
      // The quotient may have been rounded up to a whole number.
      const float whole = floor(a / b);
      const float rest = fma(-whole, b, a);
      return fabs(whole) <= 0x1p24f && (b > 0 ? rest < 0 : rest > 0) ? whole - 1 : whole;
    }
    case kPow:
      return pow(a, b);
    case kAtan2:
      return atan2(a, b);
    default: {
      const float rest = fmod(a, b);
      return operation == kFloorMod && rest != 0 && rest < 0 != b < 0 ? rest + b : rest;
    }
  }
}
#endif

INLINE Sum4 combine(int operation, Sum4 a, Sum4 b, Multiplier first, Multiplier second, OutputRange range) {
  switch (operation) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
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

kernel void binary(TENSORS(y, a, b), Indexer indexer, int operation, Coding a_coding, Coding b_coding, Multiplier first,
                   Multiplier second, OutputRange range, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  const Sum4 a = load((global Stored*)DATA(a) + place.at[1], indexer.strides[0][1], place.count, a_coding);
  const Sum4 b = load((global Stored*)DATA(b) + place.at[2], indexer.strides[0][2], place.count, b_coding);
  store(combine(operation, a, b, first, second, range), (global Stored*)DATA(y) + place.at[0], indexer.strides[0][0],
        place.count);
}
