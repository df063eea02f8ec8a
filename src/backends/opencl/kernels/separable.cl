// A 3x3 depthwise convolution and the pointwise one after it, as one kernel: a tiled GEMM that computes its left
// operand on the way into local memory. The program has the kernels of sliding.cl too, so that the choice to fuse,
// which follows the shape, never needs another build.

#include "sliding.cl"
#include "tile_gemm.cl"

#define FUSED_KERNEL(name, fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count)                   \
  GROUP_KERNEL(32 * warps_m * warps_n)                                                                           \
  void name(TENSORS(10, (TILE_TENSORS, first_weights, first_bias)), TILE_ARGUMENTS, Function first_activation) { \
    const Depthwise first = {DATA(first_weights), OPTIONAL_DATA(first_bias), first_activation};                  \
    const SlidingWindow plain = as_forward_window(&window);                                                      \
    TILE_BODY(plain, &first, fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count);                \
  }

TERCEL_FUSED_TILES(FUSED_KERNEL)
