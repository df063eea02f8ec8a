// The general depthwise kernel, and that of any convolution whose groups are too narrow for a GEMM. Weights are [K, N].
// sliding.cl has faster kernels for the common windows.

#include "layer.cl"

/// The layer's columns are all the output channels, of which each group has `group_outputs`. A work item has four
/// channels of one pixel.
kernel void depthwise(TENSORS(6, (LAYER_TENSORS)), LAYER_ARGUMENTS, Divisor quads, Divisor group_outputs, int items) {
  THIS_ITEM(item);
  int row = item;
  const int column = 4 * divmod(&row, quads);
  const int count = layer.columns - column;
  MATRICES(matrices, 0);
  const Corner corner = corner_of(&window, row);

  const int depth = layer.channels.value;
  const bool is_one_to_one = depth == 1 && group_outputs.value == 1;
  const int4 lanes = min(column + (int4)(0, 1, 2, 3), (int4)(layer.columns - 1));
  const int4 firsts = depth * (int4)(divide(lanes.x, group_outputs), divide(lanes.y, group_outputs),
                                     divide(lanes.z, group_outputs), divide(lanes.w, group_outputs));
  Sum4 sums = 0;
  global const Weight* weights = matrices.weights + column;
  for (int tap_z = 0; tap_z < window.axes[0].taps.value; ++tap_z) {
    const int z = tap_position(&window, corner, 0, tap_z);
    for (int tap_y = 0; tap_y < window.axes[1].taps.value; ++tap_y) {
      const int y = tap_position(&window, corner, 1, tap_y);
      for (int tap_x = 0; tap_x < window.axes[2].taps.value; ++tap_x, weights += depth * layer.weight_stride) {
        const int x = tap_position(&window, corner, 2, tap_x);
        if ((x | y | z) < 0) {
          continue;
        }
        global const Stored* pixel = matrices.x + pixel_at(&window, corner.image, z, y, x) * layer.x_stride;
        if (is_one_to_one) {
          sums = multiply_add(load(pixel + column, 1, count, layer.coding), load_weights(weights, count), sums);
          continue;
        }
        for (int k = 0; k < depth; ++k, ++pixel) {
          const Sum4 values = (Sum4)(read1(pixel + firsts.x, layer.coding), read1(pixel + firsts.y, layer.coding),
                                     read1(pixel + firsts.z, layer.coding), read1(pixel + firsts.w, layer.coding));
          sums = multiply_add(values, load_weights(weights + k * layer.weight_stride, count), sums);
        }
      }
    }
  }
  apply_epilogue(&layer, &matrices, sums, row, column);
}
