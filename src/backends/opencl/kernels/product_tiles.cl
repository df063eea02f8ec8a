// Convolutions and matrix products, for devices with local memory of their own.

#include "tile_kernel.cl"

#define TILE_KERNEL(name, down, across, warps_down, warps_across, chunks, stage_count)            \
  GROUP_KERNEL(32 * warps_down * warps_across) void name(TENSORS(TILE_TENSORS), TILE_ARGUMENTS) { \
    TILE_BODY(window, 0, down, across, warps_down, warps_across, chunks, stage_count);            \
  }

#ifdef MATRIX_UNITS
TERCEL_MATRIX_UNIT_TILES(TILE_KERNEL)
#elif defined(FLOATS)
TERCEL_FLOAT_TILES(TILE_KERNEL)
#else
TERCEL_INTEGER_TILES(TILE_KERNEL)
#endif
