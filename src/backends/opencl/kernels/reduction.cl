// Reduce, on floats.

#include "segment_loads.cl"

GROUP_KERNEL(GROUP_SIZE) void reduce(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS, int operation) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  Total total = identity_of(operation);
  FOR_EACH_ELEMENT(total = merge(operation, total, X))
  total = reduce_segment(shared, segments, segment, operation, total);
  if (segment.writes_result) {
    write1(operation == kMean ? exact_quotient(total, segments.length) : total, (global Stored*)DATA(y) + segment.y);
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
