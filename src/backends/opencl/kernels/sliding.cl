// The usual depthwise convolutions, in which neighbouring pixels share their inputs. Weights are [taps, channels].

#include "layer.cl"

#define RUN_INPUTS(stride) ((kDepthwiseRun - 1) * (stride) + SIZE)

/// For a window of SIZE x SIZE, which the host defines, where each of a whole number of quads of channels has a filter
/// of its own, and the tensors are aligned to quads. A work item has one quad of a few lines of kDepthwiseRun pixels,
/// which share inputs.
INLINE void slide(const Layer* layer, const Sliding* window, const Matrices* matrices, int stride, int lines, int image,
                  int first_y, int first_x, int column) {
  const SlidingAxis down = window->axes[1];
  const SlidingAxis across = window->axes[2];
  const int top = first_y * stride - down.pad_before;
  const int left = first_x * stride - across.pad_before;
  const uint corner = (((uint)image * down.input + top) * across.input + left) * layer->x_stride + column;
  global const Weight* weights = matrices->weights + column;
  Sum4 sums[2][kDepthwiseRun] = {0};
  UNROLLED_TO(y, (lines - 1) * stride + SIZE, SIZE + 1) {
    Raw4 raw[RUN_INPUTS(2)];
    UNROLLED_TO(x, RUN_INPUTS(stride), RUN_INPUTS(2)) {
      const bool is_inside = ((uint)(top + y) < down.input) & ((uint)(left + x) < across.input);
      global const Stored* from = matrices->x + (corner + (uint)(y * across.input + x) * layer->x_stride);
      raw[x] = is_inside ? *(global const Raw4*)from : raw_zeros(layer->coding);
    }
    UNROLLED_TO(line, lines, 2) {
      const int tap_y = y - line * stride;
      UNROLLED_TO(tap_x, tap_y >= 0 && tap_y < SIZE ? SIZE : 0, SIZE) {
        const Sum4 filter = read_weights4(weights + (uint)((tap_y * SIZE + tap_x) * layer->weight_stride));
        UNROLLED(pixel, kDepthwiseRun) {
          sums[line][pixel] =
              multiply_add(decode4(raw[pixel * stride + tap_x], layer->coding), filter, sums[line][pixel]);
        }
      }
    }
  }

  const int first_row = (image * down.output.value + first_y) * across.output.value + first_x;
#ifdef FLOATS
  if (matrices->residual == 0 && (layer->activation.operation == kClamp || layer->activation.operation == kIdentity)) {
    const Sum4 bias = matrices->bias != 0 ? read_weights4((global const Stored*)matrices->bias + column) : -0.0f;
    const float low = layer->activation.operation == kClamp ? layer->activation.alpha : -INFINITY;
    const float high = layer->activation.operation == kClamp ? layer->activation.beta : INFINITY;
    UNROLLED_TO(line, lines, 2) {
      UNROLLED(pixel, kDepthwiseRun) {
        if ((first_y + line < down.output.value) & (first_x + pixel < across.output.value)) {
          const uint at = (first_row + line * across.output.value + pixel) * layer->y_stride + column;
          write4(limit(sums[line][pixel] + bias, low, high), (global Stored*)matrices->y + at);
        }
      }
    }
    return;
  }
#endif
  // This loop is too long to unroll. To stay in registers it takes the first sums each time, and moves the others up.
#pragma unroll 1
  for (int done = 0; done < lines * kDepthwiseRun; ++done) {
    const int line = done / kDepthwiseRun;
    const int pixel = done % kDepthwiseRun;
    if (first_y + line < down.output.value && first_x + pixel < across.output.value) {
      finish(layer, matrices, sums[0][0], first_row + line * across.output.value + pixel, column);
    }
    UNROLLED_TO(n, lines * kDepthwiseRun - 1, 2 * kDepthwiseRun - 1) {
      sums[n / kDepthwiseRun][n % kDepthwiseRun] = sums[(n + 1) / kDepthwiseRun][(n + 1) % kDepthwiseRun];
    }
  }
}

#define SLIDING_KERNEL(name, stride)                                                                                 \
  kernel void name(TENSORS(LAYER_TENSORS), LAYER_ARGUMENTS, Divisor quads, Divisor runs, Divisor bands, int items) { \
    THIS_ITEM(item);                                                                                                 \
    int image = item;                                                                                                \
    const int column = 4 * take_digit(&image, quads);                                                                \
    const int first_x = kDepthwiseRun * take_digit(&image, runs);                                                    \
    const int first_y = TERCEL_SLIDING_LINES(SIZE, stride) * take_digit(&image, bands);                              \
    MATRICES(matrices, 0);                                                                                           \
    slide(&layer, &window, &matrices, stride, TERCEL_SLIDING_LINES(SIZE, stride), image, first_y, first_x, column);  \
  }

SLIDING_KERNEL(slide_by_1, 1)
SLIDING_KERNEL(slide_by_2, 2)
