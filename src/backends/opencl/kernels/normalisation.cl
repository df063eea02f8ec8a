// Normalize, on floats.

#include "segment_loads.cl"

GROUP_KERNEL(GROUP_SIZE)
void normalise(TENSORS(4, (y, x, gain, shift)), SEGMENT_ARGUMENTS, int subtracts_mean, float epsilon) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  float sum = 0;
  if (subtracts_mean) {
    FOR_EACH_ELEMENT(sum += X)
  }
  const float mean = exact_quotient(reduce_segment(shared, segments, segment, kSum, sum), segments.length);
  float squares = 0;
  FOR_EACH_ELEMENT(const float deviation = X - mean; squares = fast_fma(deviation, deviation, squares))
  const float scale = 1 / sqrt(reduce_segment(shared, segments, segment, kSum, squares) / segments.length + epsilon);
  global Stored* gains = OPTIONAL_DATA(gain);
  global Stored* shifts = OPTIONAL_DATA(shift);
  FOR_EACH_ELEMENT(const float scaled = (X - mean) * scale * (gains != 0 ? read1(gains + element, 0) : 1);
                   write1(shifts != 0 ? scaled + read1(shifts + element, 0) : scaled, (global Stored*)DATA(y) + y_at))
}

/// Layer normalisation. A row is read once, and stays in the registers of the work items that share it. The segments'
/// length is in quads.
GROUP_KERNEL(GROUP_SIZE)
void normalise_rows(TENSORS(4, (y, x, gain, shift)), SEGMENT_ARGUMENTS, int subtracts_mean, float epsilon) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  const int first = 4 * segment.rank;
  const int step = 4 * segments.items;
  const int count = (segment.length - segment.rank + segments.items - 1) >> (31 - clz(segments.items));
  float4 quads[kHeldQuads];
  global const Stored* x = (global Stored*)DATA(x) + segment.x + first;
  LOAD_QUADS(quads, kHeldQuads, count, x, step)
  float4 sums = 0;
  UNROLLED(n, kHeldQuads) {
    sums += quads[n];
  }
  const float length = 4 * segments.length;
  const float mean =
      exact_quotient(sum_of_row(shared, segments, segment, subtracts_mean ? sum_of_quad(sums) : 0), length);
  float4 squares = 0;
  UNROLLED_TO(n, count, kHeldQuads) {
    quads[n] -= mean;
    squares = fast_fma(quads[n], quads[n], squares);
  }
  const float scale = 1 / sqrt(sum_of_row(shared, segments, segment, sum_of_quad(squares)) / length + epsilon);
  UNROLLED(n, kHeldQuads) {
    quads[n] *= scale;
  }
  float4 terms[kHeldQuads];
  if (IS_PRESENT(gain)) {
    global const Stored* gains = (global Stored*)DATA(gain) + first;
    LOAD_QUADS(terms, kHeldQuads, count, gains, step)
    UNROLLED(n, kHeldQuads) {
      quads[n] *= terms[n];
    }
  }
  if (IS_PRESENT(shift)) {
    global const Stored* shifts = (global Stored*)DATA(shift) + first;
    LOAD_QUADS(terms, kHeldQuads, count, shifts, step)
    UNROLLED(n, kHeldQuads) {
      quads[n] += terms[n];
    }
  }
  UNROLLED_TO(n, count, kHeldQuads) {
    store(quads[n], (global Stored*)DATA(y) + segment.y + first + n * step, 1, 4);
  }
}
