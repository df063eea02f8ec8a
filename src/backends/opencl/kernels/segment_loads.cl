// How the reductions of floats read a segment: by elements, or by quads where models spend their time. Both share out
// segments as segmented_reduction.cl does, and take the same sums in the same order whether or not their tensors are
// aligned.

#include "float_reduction.cl"

#define X read1((global Stored*)DATA(x) + x_at, 0)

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
