// Reduce on integers, quantized Reduce and Softmax, and ArgReduce on every type.

#include "elements.cl"
#include "operations.cl"
#include "rounding.cl"

typedef long Total;

INLINE Total merge(int operation, Total a, Total b) {
  return operation <= kMean      ? (long)((ulong)a + (ulong)b)
         : operation == kProduct ? (long)((ulong)a * (ulong)b)
         : operation == kLargest ? max(a, b)
                                 : min(a, b);
}

#include "segmented_reduction.cl"

#define X load_integer(DATA(x), x_at, type)

/// `identity` is the result for no elements. A quantized sum has a multiplier, which for a mean has the count in it.
GROUP_KERNEL(GROUP_SIZE)
void reduce_integers(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS, int type, int operation, long identity, int is_quantized,
                     int zero_point, Multiplier multiplier, OutputRange range) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  const int order = operation >= kLargest ? type : kInt64;
  Total total = ordered(identity, order);
  FOR_EACH_ELEMENT(total = merge(operation, total, ordered(X - zero_point, order)))
  total = ordered(reduce_segment(shared, segments, segment, operation, total), order);
  if (!segment.writes_result) {
    return;
  }
  if (is_quantized) {
    total =
        size_of(type) == 1 ? requantize_narrow(total, multiplier, range) : requantize_wide(total, multiplier, range);
  } else if (operation == kMean && segments.length != 0) {
    total = type == kUInt64 ? (long)((ulong)total / segments.length) : total / segments.length;
  }
  store_integer(total, DATA(y), segment.y, type);
}

/// `numerators` is a table of exponentials, indexed by an element's distance below the largest.
GROUP_KERNEL(GROUP_SIZE)
void quantized_softmax(TENSORS(3, (y, x, numerators)), SEGMENT_ARGUMENTS, int type, float scale, OutputRange range) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  global const int* numerators = DATA(numerators);
  Total largest = LONG_MIN;
  FOR_EACH_ELEMENT(largest = max(largest, X))
  largest = reduce_segment(shared, segments, segment, kLargest, largest);
  Total sum = 0;
  FOR_EACH_ELEMENT(sum += numerators[largest - X])
  const float multiplier = exact_quotient(scale, reduce_segment(shared, segments, segment, kSum, sum));
  FOR_EACH_ELEMENT(
      store_integer(round_to_output((float)numerators[largest - X] * multiplier, range), DATA(y), y_at, type))
}

/// A number that is the greater, the more extreme the element is. NaN is the extreme of either kind.
INLINE long extremity(global const void* x, int at, int type, bool largest) {
  long key;
  if (is_float_type(type)) {
    const float value = load_float(x, at, type);
    if (isnan(value)) {
      return LONG_MAX;
    }
    key = signbit(value) ? -(as_int(value) & INT_MAX) : as_int(value);
  } else {
    key = ordered(load_integer(x, at, type), type);
  }
  return largest ? key : ~key;
}

GROUP_KERNEL(GROUP_SIZE)
void find_extreme(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS, int type, int largest, int last_of_equals) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  Total best = LONG_MIN;
  int position = -1;
  FOR_EACH_ELEMENT(const long key = extremity(DATA(x), x_at, type, largest);
                   if (position < 0 || key > best || (last_of_equals && key == best)) {
                     best = key;
                     position = element;
                   })
  const bool holds_best = reduce_segment(shared, segments, segment, kLargest, best) == best && position >= 0;
  const Total rank = reduce_segment(shared, segments, segment, kLargest,
                                    !holds_best      ? LONG_MIN
                                    : last_of_equals ? position
                                                     : -position);
  if (segment.writes_result) {
    store_integer(abs(rank), DATA(y), segment.y, kInt64);
  }
}
