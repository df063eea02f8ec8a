// The `tiles` method, for devices with local memory of their own: the GEMM of tile_gemm.cl, in each shape of
// tile_shapes.h.

#include "tile_gemm.cl"

#define TILE_KERNEL(name, fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count)  \
  GROUP_KERNEL(32 * warps_m * warps_n) void name(TENSORS(8, (TILE_TENSORS)), TILE_ARGUMENTS) { \
    TILE_BODY(window, 0, fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count);  \
  }

#ifdef TENSOR_CORES
TERCEL_TENSOR_CORE_TILES(TILE_KERNEL)
#elif defined(FLOATS)
TERCEL_FLOAT_TILES(TILE_KERNEL)
#else
TERCEL_INTEGER_TILES(TILE_KERNEL)
#endif
