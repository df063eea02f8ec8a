// The two float reductions that models spend their time in, a quad at a time. Both share out segments as
// segmented_reduction.cl does, and take the same sums in the same order whether or not their tensors are aligned.

/// Loads `count` quads that lie `step` elements apart, and gives zeros for the rest of `most`. The alignment is tested
/// once for them all, so that the loads can be in flight together.
#define LOAD_QUADS(quads, most, count, from, step)                                 \
  if (is_aligned(from, 4 * STORED_BYTES) && (step) % 4 == 0) {                     \
    Raw4 raw[most];                                                                \
    UNROLLED(n, most) {                                                            \
      raw[n] = n < (count) ? *(global const Raw4*)((from) + n * (step)) : (Raw4)0; \
    }                                                                              \
    UNROLLED(n, most) {                                                            \
      quads[n] = decode4(raw[n], 0);                                               \
    }                                                                              \
  } else {                                                                         \
    UNROLLED(n, most) {                                                            \
      quads[n] = n < (count) ? load_lanes((from) + n * (step)) : 0;                \
    }                                                                              \
  }

INLINE float4 load_lanes(global const Stored* from) {
  return (float4)(read1(from, 0), read1(from + 1, 0), read1(from + 2, 0), read1(from + 3, 0));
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

/// Sums that keep the channels, as in global average pooling. A segment is four neighbouring channels, and its
/// elements lie along one axis.
GROUP_KERNEL(GROUP_SIZE) void sum_columns(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS, int takes_mean) {
  local float4 shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  const int stride = inner.strides[0].of[1];
  const int step = min(segments.items, segments.length) * stride;
  float4 total = 0;
#pragma unroll 1
  for (int element = segment.rank; element < segment.length; element += kHeldQuads * segments.items) {
    const int count = (segment.length - element + segments.items - 1) >> (31 - clz(segments.items));
    global const Stored* x = (global Stored*)DATA(x) + segment.x + element * stride;
    float4 quads[kHeldQuads];
    LOAD_QUADS(quads, kHeldQuads, count, x, step)
    UNROLLED(n, kHeldQuads - 1) {
      quads[0] += quads[n + 1];
    }
    total += quads[0];
  }
  const int id = item_in_group();
  shared[id] = total;
  for (int apart = segments.items / 2; apart > 0; apart /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (segment.rank < apart) {
      shared[id] += shared[id + apart * segments.spacing];
    }
  }
  if (segment.writes_result) {
    total = takes_mean ? exact_quotients(shared[id], (float4)segments.length) : shared[id];
    store(total, (global Stored*)DATA(y) + segment.y, 1, 4);
  }
}
