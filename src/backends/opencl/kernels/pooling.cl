// A work item has four channels of one output pixel.

#include "division.cl"
#include "numbers.cl"
#include "window.cl"

/// How many of the taps from `start` on lie before `end`.
INLINE int taps_before(SlidingAxis axis, int start, int end) {
  const int distance = max(end - start, 0);
  return min(axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation, axis.taps.value);
}

/// A maximum of nothing is `lowest`. A quantized average has a multiplier for each count of taps.
kernel void pool(TENSORS(3, (y, x, multipliers)), SlidingWindow window, Divisor quads, int channels, int y_stride,
                 int x_stride, int takes_maximum, int counts_padding, float lowest, Coding coding, OutputRange range,
                 int items) {
  THIS_ITEM(item);
  int pixel = item;
  const int channel = 4 * divmod(&pixel, quads);
  const Corner corner = corner_of(&window, pixel);
  int first[3];
  int end[3];
  int inside = 1;
  int padded = 1;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const SlidingAxis axis = window.axes[i];
    const int skipped = taps_before(axis, corner.at[i], 0);
    const int reached = taps_before(axis, corner.at[i], axis.input);
    first[i] = corner.at[i] + skipped * axis.dilation;
    end[i] = corner.at[i] + reached * axis.dilation;
    inside *= reached - skipped;
    padded *= taps_before(axis, corner.at[i], axis.input + axis.pad_after);
  }

  global const Stored* input = (global Stored*)DATA(x) + channel;
  Sum4 total = !takes_maximum ? 0 : inside == 0 ? (Sum)lowest : LOWEST;
  for (int z = first[0]; z < end[0]; z += window.axes[0].dilation) {
    for (int y = first[1]; y < end[1]; y += window.axes[1].dilation) {
      for (int x = first[2]; x < end[2]; x += window.axes[2].dilation) {
        const Sum4 values =
            load(input + pixel_at(&window, corner.image, z, y, x) * x_stride, 1, channels - channel, coding);
        total = takes_maximum ? larger(total, values) : total + values;
      }
    }
  }
  if (!takes_maximum) {
    const int count = max(counts_padding ? padded : inside, 1);
#ifdef FLOATS
    total = exact_quotients(total, (float4)count);
#else
    total = requantize4(total, ((global const Multiplier*)DATA(multipliers))[count - 1], range);
#endif
  }
  store(total, (global Stored*)DATA(y) + pixel * y_stride + channel, 1, channels - channel);
}
