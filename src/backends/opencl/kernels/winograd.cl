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

#include "direct_convolution.cl"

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
    const float even = fast_fma(-other, d[2], d[4]);
    const float odd = fast_fma(-other, d[1], d[3]);
    line[(2 * i + 1) * step] = fast_fma(point, odd, even);
    line[(2 * i + 2) * step] = fast_fma(-point, odd, even);
    line[5 * i * step] = fast_fma(NEAR2 * FAR2, d[i], fast_fma(-NEAR2 - FAR2, d[i + 2], d[i + 4]));
  }
}

/// Likewise by G, from the first three.
INLINE void weight_transform(float* line, int step) {
  const float3 g = (float3)(line[0], line[step], line[2 * step]);
  UNROLLED(i, 4) {
    const float point = (i < 2 ? NEAR : FAR) * (i % 2 == 0 ? 1 : -1);
    const float other = i < 2 ? FAR2 : NEAR2;
    line[(i + 1) * step] =
        fast_fma(fast_fma(g.z, point, g.y), point, g.x) / (2 * point * point * (point * point - other));
  }
  line[0] = g.x / (NEAR2 * FAR2);
  line[5 * step] = g.z;
}

/// Row `index` of A^T, times a line of six points. `end` is the point 0 for the first row, and infinity for the last.
INLINE float4 output_transform(int index, const float4 middle[4], float4 end) {
  const float sign = index % 2 == 0 ? 1 : -1;
  const float near = (index % 2 == 0 ? 1 : NEAR) * (index < 2 ? 1 : NEAR2);
  const float far = (index % 2 == 0 ? 1 : FAR) * (index < 2 ? 1 : FAR2);
  return fast_fma(
      fast_fma(middle[3], (float4)sign, middle[2]), (float4)far,
      fast_fma(fast_fma(middle[1], (float4)sign, middle[0]), (float4)near, index == 0 || index == 3 ? end : 0));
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
kernel void transform_weights(TENSORS(2, (y, weights)), int outputs, int inputs, int weight_stride, Divisor plane_width,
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
kernel void transform_inputs(TENSORS(7, (LAYER_TENSORS, planes)), LAYER_ARGUMENTS, Divisor plane_width,
                             Divisor tiles_across, Divisor tiles_down, int items) {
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

/// Transforms four channels of one line of a tile. Returns, for each channel, the mean magnitude of the 30 points that
/// it read, to which its rounding errors are proportional.
INLINE float4 transform_line(global const float4* sums, int plane_size, int line, float4 pixels[4]) {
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
  return magnitudes * (1.0f / 30);
}

INLINE float4 pixel_magnitudes(const float4 pixels[4]) {
  return (float4)(sum_of_magnitudes(pixels[0]), sum_of_magnitudes(pixels[1]), sum_of_magnitudes(pixels[2]),
                  sum_of_magnitudes(pixels[3]));
}

// Ordinary outputs are about as large as their points, and have relative errors near 1e-6. This allows 3e-5.
#define MAX_CANCELLATION 32
#define MAX_SAFE_POINTS (1e37f / 30)  // The transform multiplies by 11.4 at most.

// A few channels are often all small by chance, so up to this many quads are consulted.
#define MAX_QUADS_JUDGED 8

// An output below this share of its channel's points is suspect. One ordinary output in 1,400 is as small by chance.
#define SUSPECT_SHARE 0x1p-10f

/// The first check, of whole pixels. Both magnitudes are summed over some channels.
INLINE bool are_pixels_accurate(float4 pixels, float points) {
  return points < MAX_SAFE_POINTS && all(pixels * MAX_CANCELLATION >= points);
}

/// The second check, of single outputs, since a large channel hides a small one from the first. An outlier spoils an
/// output that it does not reach, or that it reaches only through weights of zero; the output's own terms |x * w| are
/// then tiny beside the points. In an output that is small by chance they are not, and the first few show that, so the
/// check costs far less than a direct convolution.
INLINE bool are_outputs_accurate(const Layer* layer, const SlidingWindow* window, global const float* x,
                                 Filters filters, int pixel, float4 outputs, float4 points) {
  const int4 is_suspect = fabs(outputs) < points * SUSPECT_SHARE;
  if (!any(is_suspect)) {
    return true;
  }
  float4 missing = select((float4)0, points / MAX_CANCELLATION, is_suspect);
  const Corner corner = corner_of(window, pixel);
#pragma unroll 1
  for (int tap = 0; tap < 9; ++tap) {
    const int source = tap_pixel(window, corner, tap);
#pragma unroll 1
    for (int channel = 0; source >= 0 && channel < layer->channels.value; ++channel) {
      missing -= fabs(x[source * layer->x_stride + channel] * load_filters(filters, tap, channel));
      if (all(missing <= 0)) {
        return true;
      }
    }
  }
  return false;
}

INLINE float4 pixel_of(const float4 pixels[4], int index) {
  return index < 2 ? (index == 0 ? pixels[0] : pixels[1]) : (index == 2 ? pixels[2] : pixels[3]);
}

/// A work item has four channels of one line of a tile. Its neighbours have the other lines, and read the same sums.
kernel void transform_outputs(TENSORS(7, (LAYER_TENSORS, planes)), LAYER_ARGUMENTS, Divisor quads, Divisor tiles_across,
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
  const float4 own_points = transform_line(tile_sums + quad, plane_size, line, pixels);
  float points = sum_of_magnitudes(own_points);
  float4 magnitudes = select((float4)INFINITY, pixel_magnitudes(pixels), left + (int4)(0, 1, 2, 3) < width);
  const int quads_to_judge = points < MAX_SAFE_POINTS ? min(quads.value, MAX_QUADS_JUDGED) : 1;
#pragma unroll 1
  for (int judged = 1; judged < quads_to_judge && !are_pixels_accurate(magnitudes, points); ++judged) {
    float4 others[4];
    points += sum_of_magnitudes(transform_line(tile_sums + (quad + judged) % quads.value, plane_size, line, others));
    magnitudes += pixel_magnitudes(others);
  }

  MATRICES(matrices, 0);
  const int inputs = (layer.channels.value + 3) / 4 * 4;
  const int outputs = 4 * quads.value;
  const int output_stride = is_nk ? inputs : 1;
  const Filters filters = {matrices.weights + 36 * inputs * outputs + 4 * quad * output_stride, 4, output_stride,
                           is_nk ? 1 : outputs, inputs * outputs};
  const int first_row = (image * height + top) * width + left;
  const int count = min(4, width - left);
  bool is_accurate = are_pixels_accurate(magnitudes, points);
#pragma unroll 1
  for (int pixel = 0; is_accurate && pixel < count; ++pixel) {
    is_accurate = are_outputs_accurate(&layer, &window, matrices.x, filters, first_row + pixel, pixel_of(pixels, pixel),
                                       own_points);
  }
#pragma unroll 1
  for (int pixel = 0; pixel < count; ++pixel) {
    const int row = first_row + pixel;
    const float4 sums =
        is_accurate ? pixel_of(pixels, pixel) : convolve_directly(&layer, &window, matrices.x, filters, row);
    apply_epilogue(&layer, &matrices, sums, row, 4 * quad);
  }
}
