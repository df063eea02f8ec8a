// Convolution by its definition, for the rare outputs that a fast method would get wrong because of a NaN, an infinity
// or a huge value that they do not depend on.

#include "layer.cl"

#ifdef FLOATS

/// The weights of up to four consecutive output channels.
typedef struct {
  global const Stored* first;
  int count;
  int output_stride;
  int input_stride;
  int tap_stride;
} Filters;

INLINE float4 load_filters(Filters filters, int tap, int channel) {
  return load(filters.first + (tap * filters.tap_stride + channel * filters.input_stride), filters.output_stride,
              filters.count, (Coding){0});
}

/// The sums at one output pixel, over the taps that have an input.
INLINE float4 convolve_directly(const Layer* layer, const SlidingWindow* window, global const Stored* x,
                                Filters filters, int pixel) {
  const Corner corner = corner_of(window, pixel);
  float4 sums = 0;
#pragma unroll 1
  for (int tap = 0; tap * layer->channels.value < layer->depth; ++tap) {
    const int source = tap_pixel(window, corner, tap);
#pragma unroll 1
    for (int channel = 0; source >= 0 && channel < layer->channels.value; ++channel) {
      sums = fast_fma((float4)read1(x + (source * layer->x_stride + channel), 0), load_filters(filters, tap, channel),
                      sums);
    }
  }
  return sums;
}

#endif

/// Most taps of a transposed convolution have no input, and the GEMMs multiply their weights by zeros. That makes NaN
/// of a weight that is not finite, at outputs that it does not reach. So this sums a quad's NaNs again, without those
/// taps. The weights are [N, K] if `is_nk`, or else [K, N].
INLINE Sum4 redo_transposed_nans(const Layer* layer, const SlidingWindow* window, const Matrices* matrices, bool is_nk,
                                 Sum4 sums, int row, int column) {
#ifdef FLOATS
  if (window->is_transposed && any(isnan(sums)) && row < layer->rows && column < layer->columns) {
    const int output_stride = is_nk ? layer->weight_stride : 1;
    const int input_stride = is_nk ? 1 : layer->weight_stride;
    const Filters filters = {matrices->weights + column * output_stride, layer->columns - column, output_stride,
                             input_stride, layer->channels.value * input_stride};
    return select(sums, convolve_directly(layer, window, matrices->x, filters, row), isnan(sums));
  }
#endif
  return sums;
}
