// Softmax, on floats.

#include "segment_loads.cl"

GROUP_KERNEL(GROUP_SIZE) void softmax(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  float largest = -INFINITY;
  FOR_EACH_ELEMENT(largest = merge(kLargest, largest, X))
  largest = reduce_segment(shared, segments, segment, kLargest, largest);
  float sum = 0;
  FOR_EACH_ELEMENT(sum += exp(X - largest))
  sum = reduce_segment(shared, segments, segment, kSum, sum);
  const float scale = 1 / sum;
  FOR_EACH_ELEMENT(write1(exp(X - largest) * scale, (global Stored*)DATA(y) + y_at))
}

/// A maximum's own term is 1, beside which tiny terms would be rounded away. So the maxima are counted apart.
GROUP_KERNEL(GROUP_SIZE) void log_softmax(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  float largest = -INFINITY;
  FOR_EACH_ELEMENT(largest = merge(kLargest, largest, X))
  largest = reduce_segment(shared, segments, segment, kLargest, largest);
  float maxima = 0;
  float others = 0;
  FOR_EACH_ELEMENT(const float shifted = X - largest; maxima += shifted == 0; others += shifted == 0 ? 0 : exp(shifted))
  maxima = reduce_segment(shared, segments, segment, kSum, maxima);
  others = reduce_segment(shared, segments, segment, kSum, others);
  const float log_sum = log1p(maxima - 1 + others);
  FOR_EACH_ELEMENT(write1(X - largest - log_sum, (global Stored*)DATA(y) + y_at))
}
