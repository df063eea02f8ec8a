// A matrix product or implicit-GEMM convolution that stages both operands in local memory, several steps ahead of the
// one that it multiplies. Weights are [output channels, depth], with each row padded by zeros to whole chunks.

#include "tile_ending.cl"
#include "tile_patches.cl"
#include "tile_shapes.h"

/// What one work group computes.
typedef struct {
  int tile;
  int slice;
  int row;
  int column;
  int matrix;
} Share;

INLINE Share share_of(Tile tile, const Tiling* tiling) {
  Share share = {get_group_id(0)};
  share.slice = (tiling->phases & kSumsSlices) != 0 ? take_digit(&share.tile, tiling->slices) : 0;
  share.matrix = share.tile;
  share.column = columns_of(tile) * take_digit(&share.matrix, tiling->across);
  share.row = rows_of(tile) * take_digit(&share.matrix, tiling->down);
  return share;
}

/// With `depthwise`, the window is that convolution's.
INLINE void sum_slice(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling,
                      const Matrices* matrices, const Depthwise* depthwise, Share share, local Chunk* stages,
                      Sum4 sums[MOST_DOWN][MOST_ACROSS]) {
  const uint own_row = (uint)get_local_id(0) / tile.chunks;
  const uint own_chunk = (uint)get_local_id(0) % tile.chunks;
  const int weight_count = columns_of(tile) / rows_apart(tile);
  uint weight_rows[MOST_LOADS];
  UNROLLED_TO(n, weight_count, MOST_LOADS) {
    const int column = share.column + column_staged_at(own_row + n * rows_apart(tile));
    weight_rows[n] = kept(min(column, layer->columns - 1) * layer->weight_stride);
  }
  Patch patches[MOST_LOADS];
  find_patches(tile, layer, window, tiling, share.row + own_row, patches);

  const int step = tile.chunks * LANES;
  const int first = share.slice * tiling->slice_depth;
  const int steps =
      (tiling->phases & kSumsSlices) != 0 ? (min(tiling->slice_depth, layer->depth - first) + step - 1) / step : 0;
  const int stage_size = (rows_of(tile) + columns_of(tile)) * tile.chunks;
  const bool is_whole = kept((uint)has_whole_chunks(layer, matrices->x));
  int depth = first + own_chunk * LANES;
  Tap tap = {depth, 0, layer->is_pointwise ? depth : layer->channels.value};
  global const Weight* weights = matrices->weights + depth;
  const Reader reader = reader_of(tile);
  const uint own_byte = kept(byte_of(tile, own_row, own_chunk));
  local Chunk* const first_stage = kept_pointer(stages);
  uint stage = 0;
#pragma unroll 1
  for (int staged = 0; staged < steps + tile.stages - 1; ++staged) {
    wait_for_copies(tile.stages - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (staged < steps) {
      local Chunk* to = chunk_at(first_stage + stage, own_byte, 0);
      UNROLLED_TO(n, weight_count, MOST_LOADS) {
        start_copy(to + (patch_count(tile) + n) * items_of(tile), weights + weight_rows[n], depth < layer->depth, true);
      }
      if (depthwise != 0) {
#ifdef FLOATS
        convolve_patches(tile, layer, window, tiling, matrices->x, depthwise, patches, depth, to);
#endif
      } else if (is_whole) {
        if (tap.channel >= layer->channels.value) {
          tap = tap_at_depth(layer, window, tiling, depth);
        }
        copy_patches(tile, layer, matrices->x, patches, tap, to);
        tap.at += step;
        tap.channel += step;
      } else {
        gather_patches(tile, layer, window, tiling, matrices->x, patches, depth, to);
      }
      depth += step;
      weights += step;
    }
    close_batch_of_copies();
    stage = stage == (tile.stages - 1) * stage_size ? 0 : stage + stage_size;
    if (staged >= tile.stages - 1) {
      multiply_step(tile, first_stage + stage, reader, sums);
    }
  }
}

/// Where there are too few tiles to fill the device, the depth is cut into slices, whose sums go to `partials`. One
/// work group for each tile adds them in order: the last to arrive, or else one of a second launch. Returns whether
/// this is it.
INLINE bool join_slices(Tile tile, const Tiling* tiling, Share share, global Sum4* partials, global uint* arrivals,
                        local Chunk* stages, Sum4 sums[MOST_DOWN][MOST_ACROSS]) {
  const int count = tile.fragments_down * tile.fragments_across;
  const int slice_size = count * items_of(tile);
  partials += share.tile * tiling->slices.value * slice_size + get_local_id(0);
  if ((tiling->phases & kSumsSlices) != 0) {
    UNROLLED_TO(n, count, MOST_DOWN * MOST_ACROSS) {
      partials[share.slice * slice_size + n * items_of(tile)] =
          sums[n / tile.fragments_across][n % tile.fragments_across];
      sums[n / tile.fragments_across][n % tile.fragments_across] = 0;
    }
  }
  bool joins = (tiling->phases & kJoinsSlices) != 0;
#ifdef NVIDIA_PTX
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    stages[0] = arrives_last(arrivals + share.tile, tiling->slices.value);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  joins = stages[0].x != 0;
#endif
  // Several slices are read together where the registers allow, since each read waits for memory.
  const int together = 16 / count;
#pragma unroll 1
  for (int slice = 0; joins && slice < tiling->slices.value; slice += together) {
    UNROLLED_TO(n, together * count, 16) {
      sums[n % count / tile.fragments_across][n % tile.fragments_across] +=
          slice + n / count < tiling->slices.value ? partials[slice * slice_size + n * items_of(tile)] : 0;
    }
  }
  return joins;
}

INLINE void multiply_tile(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling,
                          const Matrices* matrices, const Depthwise* depthwise, Share share, global Sum4* partials,
                          global uint* arrivals, local Chunk* stages) {
#ifdef FLOATS
  warm_ending(tile, layer, matrices, share.row, share.column);
#endif
  Sum4 sums[MOST_DOWN][MOST_ACROSS];
  UNROLLED_TO(i, tile.fragments_down, MOST_DOWN) {
    UNROLLED_TO(j, tile.fragments_across, MOST_ACROSS) {
      sums[i][j] = 0;
    }
  }
  sum_slice(tile, layer, window, tiling, matrices, depthwise, share, stages, sums);
  if (tiling->slices.value == 1 || join_slices(tile, tiling, share, partials, arrivals, stages, sums)) {
    finish_tile(tile, layer, matrices, share.row, share.column, sums);
  }
}

#define TILE_TENSORS LAYER_TENSORS, partials, arrivals
#define TILE_ARGUMENTS LAYER_ARGUMENTS, Tiling tiling

#define TILE_BODY(window, depthwise, down, across, warps_down, warps_across, chunks, stage_count) \
  local Chunk stages[stage_count * chunks * (16 * down * warps_down + 8 * across * warps_across)] \
      __attribute__((aligned(128)));                                                              \
  const Tile tile = {down, across, warps_down, warps_across, chunks, stage_count};                \
  const Share share = share_of(tile, &tiling);                                                    \
  MATRICES(matrices, share.matrix);                                                               \
  multiply_tile(tile, &layer, &window, &tiling, &matrices, depthwise, share, DATA(partials), DATA(arrivals), stages)
