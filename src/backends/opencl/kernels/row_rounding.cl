// RoundRows, on floats.

#include "segment_loads.cl"

/// One of a row's elements, rounded to a whole number of steps from `lowest` to `highest`.
INLINE float round_to_steps(float x, float scale, float lowest, float highest) {
  return clamp(rint(exact_quotient(x, scale == 0 ? 1 : scale)), lowest, highest);
}

GROUP_KERNEL(GROUP_SIZE) void round_rows(TENSORS(2, (y, x)), SEGMENT_ARGUMENTS, int has_zero_point) {
  local Total shared[GROUP_SIZE];
  const Segment segment = segment_of(&outer, segments);
  float above = 0;  // How far the row reaches on each side of zero.
  float below = 0;
  FOR_EACH_ELEMENT(above = merge(kLargest, above, X); below = merge(kLargest, below, -X))
  above = reduce_segment(shared, segments, segment, kLargest, above);
  below = reduce_segment(shared, segments, segment, kLargest, below);
  const float scale = has_zero_point ? exact_quotient(above, 255) + exact_quotient(below, 255)
                                     : exact_quotient(merge(kLargest, above, below), 127);
  const float zero_point = has_zero_point ? round_to_steps(below, scale, 0, 255) : 127;
  const float highest = (has_zero_point ? 255 : 254) - zero_point;
  FOR_EACH_ELEMENT(write1(isfinite(scale) ? round_to_steps(X, scale, -zero_point, highest) * scale : NAN,
                          (global Stored*)DATA(y) + y_at))
}
