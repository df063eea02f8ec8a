// A depthwise convolution of 3 x 3 and the pointwise one after it, as one kernel. The program has the sliding kernels
// too, so that the choice to fuse, which follows the shape, builds nothing.

#include "sliding.cl"
#include "tile_kernel.cl"

#define FUSED_KERNEL(name, down, across, warps_down, warps_across, chunks, stage_count)                    \
  GROUP_KERNEL(32 * warps_down * warps_across)                                                             \
  void name(TENSORS(TILE_TENSORS, first_weights, first_bias), TILE_ARGUMENTS, Function first_activation) { \
    const Depthwise first = {DATA(first_weights), OPTIONAL_DATA(first_bias), first_activation};            \
    const Sliding plain = forward(&window);                                                                \
    TILE_BODY(plain, &first, down, across, warps_down, warps_across, chunks, stage_count);                 \
  }

TERCEL_FUSED_TILES(FUSED_KERNEL)
