// RoiPool, as graph/definitions/roi_bins.cpp defines its bins. A work item has four channels of one bin.

#include "elements.cl"
#include "numbers.cl"

/// The bin's first pixel, and the one after its last.
INLINE int2 bin_edges(bool is_caffe, float scale, float from, float to, float bin, float bins, int extent) {
  const float start = round(from * scale);
  float2 offsets;
  if (is_caffe) {
    const float size = exact_quotient(fmax(round(to * scale) - start + 1, 1.0f), bins);
    offsets = (float2)(floor(bin * size), ceil((bin + 1) * size));
  } else {
    const float length = fmax(round((to - from) * scale), 1.0f);
    offsets = floor((float2)(exact_quotient(bin, bins), exact_quotient(bin + 1, bins)) * length);
  }
  return min(convert_int2(fmin(fmax(start + offsets, (float2)0.0f), (float2)0x1p30f)), (int2)extent);
}

kernel void pool_regions(TENSORS(4, (y, x, boxes, fault)), Divisor quads, Divisor bins_across, Divisor bins_down,
                         int4 shape, int y_stride, int x_stride, int box_stride, int box_type, int is_caffe,
                         float scale, Coding coding, Multiplier multiplier, OutputRange range, int items) {
  THIS_ITEM(item);
  int region = item;
  const int channel = 4 * divmod(&region, quads);
  const int bin = region;
  const int bin_x = divmod(&region, bins_across);
  const int bin_y = divmod(&region, bins_down);
  float box[5];
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    const int at = region * box_stride + i;
    box[i] = box_type == kUInt16 ? (float)(uint)load_bits(DATA(boxes), at, 2) : load_float(DATA(boxes), at, box_type);
  }
  const int2 rows = bin_edges(is_caffe, scale, box[2], box[4], bin_y, bins_down.value, shape.s1);
  const int2 columns = bin_edges(is_caffe, scale, box[1], box[3], bin_x, bins_across.value, shape.s2);

  Sum4 largest = 0;
  if (!(box[0] >= 0 && box[0] < 0x1p30f && (int)box[0] < shape.s0)) {
    report(DATA(fault), region, as_uint(box[0]));
  } else if (rows.x < rows.y && columns.x < columns.y) {
    largest = LOWEST;
    for (int row = rows.x; row < rows.y; ++row) {
      for (int column = columns.x; column < columns.y; ++column) {
        const int pixel = ((int)box[0] * shape.s1 + row) * shape.s2 + column;
        largest =
            larger(largest, load((global Stored*)DATA(x) + pixel * x_stride + channel, 1, shape.s3 - channel, coding));
      }
    }
  }
#ifndef FLOATS
  largest = requantize4(largest, multiplier, range);
#endif
  store(largest, (global Stored*)DATA(y) + bin * y_stride + channel, 1, shape.s3 - channel);
}
