// Where the taps of a sliding window fall. A tap is one position of the filter, so a 3x3 window has nine.

/// Where an output pixel's window starts in the input.
typedef struct {
  int image;
  int at[3];  // Of the first tap. A transposed convolution counts as if stride - 1 zeros lay between its inputs.
} Corner;

INLINE Corner corner_of(const SlidingWindow* window, int pixel) {
  Corner corner;
#pragma unroll
  for (int i = 2; i >= 0; --i) {
    const SlidingAxis axis = window->axes[i];
    const int position = divmod(&pixel, axis.output);
    corner.at[i] = window->is_transposed ? position + axis.pad_before : position * axis.stride.value - axis.pad_before;
  }
  corner.image = pixel;
  return corner;
}

/// The input that tap `tap` reads along axis `i`, or -1.
INLINE int tap_position(const SlidingWindow* window, Corner corner, int i, int tap) {
  const SlidingAxis axis = window->axes[i];
  int position = corner.at[i] + (window->is_transposed ? -tap : tap) * axis.dilation;
  if (window->is_transposed && position >= 0 && divmod(&position, axis.stride) != 0) {
    return -1;
  }
  return (uint)position < (uint)axis.input ? position : -1;
}

INLINE int pixel_at(const SlidingWindow* window, int image, int z, int y, int x) {
  return ((image * window->axes[0].input + z) * window->axes[1].input + y) * window->axes[2].input + x;
}

/// The input pixel that a tap reads, or -1. Taps are numbered in row-major order.
INLINE int tap_pixel(const SlidingWindow* window, Corner corner, int tap) {
  const int x = tap_position(window, corner, 2, divmod(&tap, window->axes[2].taps));
  const int y = tap_position(window, corner, 1, divmod(&tap, window->axes[1].taps));
  const int z = tap_position(window, corner, 0, tap);
  return (x | y | z) < 0 ? -1 : pixel_at(window, corner.image, z, y, x);
}
