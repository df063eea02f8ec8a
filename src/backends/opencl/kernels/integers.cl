// Elementwise operations on integers and bool, of every width. An indexer's first operand is the output.

#include "elements.cl"
#include "operations.cl"

INLINE long negated(long x) {
  return 0 - (ulong)x;
}

/// `low` and `high` are within the type.
kernel void integer_unary(TENSORS(2, (y, x)), Indexer indexer, int type, int operation, long low, long high,
                          int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  long x = load_integer(DATA(x), place.at[1], type);
  const bool is_negative = type != kUInt64 && x < 0;
  switch (operation) {
    case kAbs:
      x = is_negative ? negated(x) : x;
      break;
    case kNeg:
      x = negated(x);
      break;
    case kSign:
      x = is_negative ? -1 : x != 0;
      break;
    case kClamp:
      x = ordered(min(max(ordered(x, type), ordered(low, type)), ordered(high, type)), type);
      break;
    case kLogicalNot:
      x = x == 0;
      break;
  }
  store_integer(x, DATA(y), place.at[0], type);
}

INLINE long power(ulong base, ulong exponent) {
  ulong result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    result *= (exponent & 1) != 0 ? base : 1;
  }
  return result;
}

/// The operations that divide, by a `b` that is not zero.
INLINE long divided(int operation, long a, long b, bool is_signed) {
  const bool a_negative = is_signed && a < 0;
  const bool b_negative = is_signed && b < 0;
  const ulong size = (ulong)(a_negative ? negated(a) : a) / (ulong)(b_negative ? negated(b) : b);
  const long quotient = a_negative != b_negative ? negated(size) : (long)size;
  const long rest = (ulong)a - (ulong)quotient * (ulong)b;
  const bool rounded_up = rest != 0 && a_negative != b_negative;
  return operation == kDiv                      ? quotient
         : operation == kFloorDiv               ? quotient - rounded_up
         : operation == kFloorMod && rounded_up ? rest + b
                                                : rest;
}

kernel void integer_binary(TENSORS(4, (y, a, b, fault)), Indexer indexer, int type, int operation, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  const long a = load_integer(DATA(a), place.at[1], type);
  const long b = load_integer(DATA(b), place.at[2], type);
  const bool is_signed = type != kUInt64;
  const bool inverts = operation == kPow && is_signed && b < 0;
  long y = 0;
  if (inverts || (operation >= kDiv && operation <= kFloorMod)) {
    const long dividend = inverts ? 1 : a;
    const long divisor = inverts ? a : b;
    if (divisor == 0) {
      report(DATA(fault), 0, dividend);
    } else {
      y = divided(inverts ? kDiv : operation, dividend, divisor, is_signed);
    }
  }
  switch (operation) {
    case kAdd:
      y = (ulong)a + (ulong)b;
      break;
    case kSub:
      y = (ulong)a - (ulong)b;
      break;
    case kMul:
      y = (ulong)a * (ulong)b;
      break;
    case kPow:
      y = power(inverts ? y : a, inverts ? negated(b) : b);
      break;
    case kMax:
      y = ordered(a, type) > ordered(b, type) ? a : b;
      break;
    case kMin:
      y = ordered(a, type) < ordered(b, type) ? a : b;
      break;
    case kPRelu:
      y = is_signed && a < 0 ? (long)((ulong)a * (ulong)b) : a;
      break;
    case kAnd:
      y = a & b;
      break;
    case kOr:
      y = a | b;
      break;
    case kXor:
      y = a ^ b;
      break;
    case kShiftLeft:
      y = (ulong)b < 64 ? (ulong)a << b : 0;
      break;
    case kShiftRight:
      y = is_signed ? a >> min((ulong)b, 63UL) : (ulong)b < 64 ? (long)((ulong)a >> b) : 0;
      break;
  }
  store_integer(y, DATA(y), place.at[0], type);
}
