// Linear and cubic Resize along up to three axes at once.

#include "numbers.cl"

/// The indexer's operands are the output, the input without its resized axes, and for each of those axes the element's
/// first tap. A tap has an offset in x, or -1 where the output takes `fill`, and a weight, which for quantized data is
/// an integer.
kernel void resize(TENSORS(4, (y, x, offsets, weights)), Indexer indexer, int4 first_taps, int4 tap_counts, float fill,
                   Coding coding, Multiplier multiplier, OutputRange range, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  global const int* offsets = DATA(offsets);
  global const float* weights = DATA(weights);
  const int4 first = first_taps + (int4)(place.at[2], place.at[3], place.at[4], 0);
  const int4 end = first + tap_counts;
  Sum4 total = 0;
  if ((offsets[first.x] | offsets[first.y] | offsets[first.z]) < 0) {
    total = (Sum)fill;
  } else {
    for (int i = first.x; i < end.x; ++i) {
      Sum4 plane = 0;
      for (int j = first.y; j < end.y; ++j) {
        global const Stored* x = (global Stored*)DATA(x) + place.at[1] + offsets[i] + offsets[j];
        Sum4 line = 0;
        for (int k = first.z; k < end.z; ++k) {
          line = multiply_add((Sum4)((Sum)weights[k]),
                              load(x + offsets[k], indexer.strides[0].of[1], place.count, coding), line);
        }
        plane = multiply_add((Sum4)((Sum)weights[j]), line, plane);
      }
      total = multiply_add((Sum4)((Sum)weights[i]), plane, total);
    }
  }
#ifndef FLOATS
  total = requantize4(total, multiplier, range);
#endif
  store(total, (global Stored*)DATA(y) + place.at[0], indexer.strides[0].of[0], place.count);
}
