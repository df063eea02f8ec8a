// Winograd's minimal filtering algorithm F(4x4, 3x3), on float32 (Lavin and Gray, 2015). A tile of 4x4 outputs takes 36
// multiplications for each pair of channels, where direct convolution takes 144:
//
//   y = A^T [ sum over input channels of (G g G^T) * (B^T d B) ] A
//
// Here g is a 3x3 filter, d is a 6x6 tile of inputs, and * is elementwise. Each of the 6x6 transformed positions, a
// point, has a plane of inputs [tiles, input channels] and a plane of weights. The sum over channels is then an
// ordinary GEMM for each point, which product_tiles.cl or product_blocks.cl runs. This file has the three transforms
// around it.
//
// Rounding errors are in proportion to the whole tile, so one NaN, infinity or huge input would spoil outputs whose
// windows do not cover it. The output transform looks for such cancellation, and then convolves directly, from nine
// planes of untransformed taps that follow the weights' 36.

#include "layer.cl"

// The interpolation points are 0, these two, their negatives, and infinity. They lose fewer bits than the usual 1 and
// 2.
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/// Multiplies by B^T, in place, six inputs that are `step` apart.
INLINE void input_transform(float* line, int step) {
  float d[6];
  UNROLLED(i, 6) {
    d[i] = line[i * step];
  }
  UNROLLED(i, 2) {
    const float point = i == 0 ? NEAR : FAR;
    const float other = i == 0 ? FAR2 : NEAR2;
    const float even = fma(-other, d[2], d[4]);
    const float odd = fma(-other, d[1], d[3]);
    line[(2 * i + 1) * step] = fma(point, odd, even);
    line[(2 * i + 2) * step] = fma(-point, odd, even);
    line[5 * i * step] = fma(NEAR2 * FAR2, d[i], fma(-NEAR2 - FAR2, d[i + 2], d[i + 4]));
  }
}

/// Likewise by G, from the first three.
INLINE void weight_transform(float* line, int step) {
  const float3 g = (float3)(line[0], line[step], line[2 * step]);
  UNROLLED(i, 4) {
    const float point = (i < 2 ? NEAR : FAR) * (i % 2 == 0 ? 1 : -1);
    const float other = i < 2 ? FAR2 : NEAR2;
    line[(i + 1) * step] = fma(fma(g.z, point, g.y), point, g.x) / (2 * point * point * (point * point - other));
  }
  line[0] = g.x / (NEAR2 * FAR2);
  line[5 * step] = g.z;
}

/// Row `index` of A^T, times a line of six points. `end` is the point 0 for the first row, and infinity for the last.
INLINE float4 output_transform(int index, const float4 middle[4], float4 end) {
  const float sign = index % 2 == 0 ? 1 : -1;
  const float near = (index % 2 == 0 ? 1 : NEAR) * (index < 2 ? 1 : NEAR2);
  const float far = (index % 2 == 0 ? 1 : FAR) * (index < 2 ? 1 : FAR2);
  return fma(fma(middle[3], (float4)sign, middle[2]), (float4)far,
             fma(fma(middle[1], (float4)sign, middle[0]), (float4)near, index == 0 || index == 3 ? end : 0));
}

/// Transforms a square down its columns and along its rows, and writes each point to its plane.
#define TRANSFORM_TO_PLANES(transform, square, columns, to, plane_size) \
  UNROLLED(x, columns) {                                                \
    transform(square + x, 6);                                           \
  }                                                                     \
  UNROLLED(y, 6) {                                                      \
    transform(square + 6 * y, 1);                                       \
  }                                                                     \
  UNROLLED(point, 36) {                                                 \
    (to)[point * (plane_size)] = square[point];                         \
  }

/// A work item has one filter. A plane is [output channels, input channels] if `is_nk`, or else the transpose, and is
/// padded with zeros.
kernel void transform_weights(TENSORS(y, weights), int outputs, int inputs, int weight_stride, Divisor plane_width,
                              int is_nk, int items) {
  THIS_ITEM(item);
  int row = item;
  const int column = divmod(&row, plane_width);
  const int output = is_nk ? row : column;
  const int input = is_nk ? column : row;
  float square[36];
  UNROLLED(tap, 9) {
    square[tap / 3 * 6 + tap % 3] =
        output < outputs && input < inputs
            ? ((global const float*)DATA(weights))[(9 * output + tap) * weight_stride + input]
            : 0;
    ((global float*)DATA(y))[(36 + tap) * items + item] = square[tap / 3 * 6 + tap % 3];
  }
  TRANSFORM_TO_PLANES(weight_transform, square, 3, (global float*)DATA(y) + item, items)
}

/// A work item has one channel of one tile.
kernel void transform_inputs(TENSORS(LAYER_TENSORS, planes), LAYER_ARGUMENTS, Divisor plane_width, Divisor tiles_across,
                             Divisor tiles_down, int items) {
  THIS_ITEM(item);
  int image = item;
  const int channel = divmod(&image, plane_width);
  const SlidingAxis down = window.axes[1];
  const SlidingAxis across = window.axes[2];
  const int left = 4 * divmod(&image, tiles_across) - across.pad_before;
  const int top = 4 * divmod(&image, tiles_down) - down.pad_before;
  const uint corner = (((uint)image * down.input + top) * across.input + left) * layer.x_stride + channel;
  float square[36];
  UNROLLED(n, 36) {
    const bool is_inside =
        ((uint)(top + n / 6) < down.input) & ((uint)(left + n % 6) < across.input) & (channel < layer.channels.value);
    square[n] =
        is_inside ? ((global const float*)DATA(x))[corner + (uint)(n / 6 * across.input + n % 6) * layer.x_stride] : 0;
  }
  TRANSFORM_TO_PLANES(input_transform, square, 6, (global float*)DATA(planes) + item, items)
}

INLINE float sum_of_magnitudes(float4 x) {
  return dot(fabs(x), (float4)1);
}

/// Transforms four channels of one line of a tile. Returns the sum of the magnitudes of the 30 quads that it read.
INLINE float transform_line(global const float4* sums, int plane_size, int line, float4 pixels[4]) {
  float4 points[6];
  float4 magnitudes = 0;
  UNROLLED(point, 6) {
    float4 middle[4];
    UNROLLED(i, 4) {
      middle[i] = sums[(6 * (i + 1) + point) * plane_size];
      magnitudes += fabs(middle[i]);
    }
    const float4 end = sums[((line == 0 ? 0 : 30) + point) * plane_size];
    magnitudes += fabs(end);
    points[point] = output_transform(line, middle, end);
  }
  UNROLLED(pixel, 4) {
    pixels[pixel] = output_transform(pixel, points + 1, pixel == 0 ? points[0] : points[5]);
  }
  return sum_of_magnitudes(magnitudes);
}

INLINE float4 pixel_magnitudes(const float4 pixels[4]) {
  return (float4)(sum_of_magnitudes(pixels[0]), sum_of_magnitudes(pixels[1]), sum_of_magnitudes(pixels[2]),
                  sum_of_magnitudes(pixels[3]));
}

// Ordinary pixels are about as large as their planes, and have relative errors near 1e-6. This allows 3e-5.
#define MAX_CANCELLATION 32
#define LARGEST_SAFE_MAGNITUDE 1e37f  // The transform multiplies by 11.4 at most.

// A few channels are often all small by chance, so up to this many quads are consulted.
#define MAX_QUADS_JUDGED 8

INLINE bool are_accurate(float4 pixels, float planes) {
  return planes < LARGEST_SAFE_MAGNITUDE && all(pixels * (30 * MAX_CANCELLATION) >= planes);
}

/// Four channels of one pixel. `steps` are those of the taps from one input channel, output channel and tap to the
/// next.
INLINE float4 convolve_directly(const Layer* layer, const SlidingWindow* window, global const float* x,
                                global const float* taps, int3 steps, int pixel) {
  const Corner corner = corner_of(window, pixel);
  float4 sums = 0;
#pragma unroll 1
  for (int tap = 0; tap < 9; ++tap) {
    const int source = tap_pixel(window, corner, tap);
    for (int channel = 0; channel < layer->channels.value; ++channel) {
      global const float* w = taps + tap * steps.z + channel * steps.x;
      sums = fma((float4)(source >= 0 ? x[source * layer->x_stride + channel] : 0),
                 (float4)(w[0], w[steps.y], w[2 * steps.y], w[3 * steps.y]), sums);
    }
  }
  return sums;
}

/// A work item has four channels of one line of a tile. Its neighbours have the other lines, and read the same sums.
kernel void transform_outputs(TENSORS(LAYER_TENSORS, planes), LAYER_ARGUMENTS, Divisor quads, Divisor tiles_across,
                              Divisor tiles_down, int is_nk, int items) {
  THIS_ITEM(item);
  const int line = item % 4;
  const int plane_size = items / 4;
  int image = item / 4;
  const int quad = divmod(&image, quads);
  global const float4* tile_sums = (global const float4*)DATA(planes) + image * quads.value;
  const int left = 4 * divmod(&image, tiles_across);
  const int top = 4 * divmod(&image, tiles_down) + line;
  const int height = window.axes[1].output.value;
  const int width = window.axes[2].output.value;
  if (top >= height) {
    return;
  }
  float4 pixels[4];
  float planes_magnitude = transform_line(tile_sums + quad, plane_size, line, pixels);
  float4 magnitudes = select((float4)INFINITY, pixel_magnitudes(pixels), left + (int4)(0, 1, 2, 3) < width);
  const bool is_in_range = planes_magnitude < LARGEST_SAFE_MAGNITUDE;
#pragma unroll 1
  for (int judged = 1;
       is_in_range && judged < min(quads.value, MAX_QUADS_JUDGED) && !are_accurate(magnitudes, planes_magnitude);
       ++judged) {
    float4 others[4];
    planes_magnitude += transform_line(tile_sums + (quad + judged) % quads.value, plane_size, line, others);
    magnitudes += pixel_magnitudes(others);
  }

  MATRICES(matrices, 0);
  const int inputs = (layer.channels.value + 3) / 4 * 4;
  const int outputs = 4 * quads.value;
  const int3 steps = (int3)(is_nk ? 1 : outputs, is_nk ? inputs : 1, inputs * outputs);
  const bool is_accurate = are_accurate(magnitudes, planes_magnitude);
#pragma unroll 1
  for (int pixel = 0; pixel < min(4, width - left); ++pixel) {
    const int row = (image * height + top) * width + left + pixel;
    const float4 sums = !is_accurate
                            ? convolve_directly(&layer, &window, matrices.x,
                                                matrices.weights + 36 * steps.z + 4 * quad * steps.y, steps, row)
                        : pixel < 2 ? (pixel == 0 ? pixels[0] : pixels[1])
                                    : (pixel == 2 ? pixels[2] : pixels[3]);
    apply_epilogue(&layer, &matrices, sums, row, 4 * quad);
  }
}
