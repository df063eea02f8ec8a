// The tiled GEMM, for matrix products and for convolutions as implicit GEMMs.
//
// A GEMM is bound by memory unless each loaded element is used many times. So a work group computes a tile of outputs,
// and loops over K in steps. In each step it copies a slab of both operands to local memory, where all its warps share
// them. Local memory holds `stages` slabs in rotation, and the copies run `stages` - 1 steps ahead of the
// multiplication (software pipelining). With 3 stages:
//
//   iteration   0   1   2   3   4
//   copy step   0   1   2   3   4
//   multiply    -   -   0   1   2
//
// For example, tile_64x64 on float32 has 2 x 2 warps, each with 2 x 4 fragments of 16 x 8 outputs, so a work item holds
// 32 sums. A step is 32 deep: 8 vecs for each of 64 rows and 64 columns, or 16 KiB.
//
// Where there are too few tiles to fill the device, K is split among several work groups, whose partial sums are then
// added in a fixed order (split-K).
//
//   tile.cl           the layout of a stage, and one step's multiplication, on tensor cores or with FMAs
//   tile_im2col.cl    copies the left operand, gathering a convolution's patches on the way
//   tile_epilogue.cl  bias, residual, activation and store
//   tile_shapes.h     the shapes, which product_tiles.cl, product_warpgroups.cl and separable.cl make kernels of
//
// Weights are packed as [N, K], with each row padded by zeros to whole vecs.

#include "split_k.cl"
#include "tile_epilogue.cl"
#include "tile_im2col.cl"
#include "tile_shapes.h"

/// What one work group computes: one split of one tile, which starts at `row` and `column` of one GEMM of the batch.
typedef struct {
  int tile;
  int split;
  int row;
  int column;
  int matrix;
} TileCoord;

INLINE TileCoord coord_of(Tile tile, const Tiling* tiling) {
  TileCoord coord = {get_group_id(0)};
  coord.split = (tiling->phases & kComputeSplits) != 0 ? divmod(&coord.tile, tiling->splits) : 0;
  coord.matrix = coord.tile;
  coord.column = columns_of(tile) * divmod(&coord.matrix, tiling->tiles_n);
  coord.row = rows_of(tile) * divmod(&coord.matrix, tiling->tiles_m);
  return coord;
}

#ifdef WARPGROUPS
// These tiles leave the first-level cache no room. So columns past the last must not all be copies of one, whose
// readers would queue at a single slice of the second.
#define CACHES_WEIGHTS false
#define existing_column(layer, column) ((column) % (layer)->columns)
#define STAGE_ALIGNMENT 1024
#else
#define CACHES_WEIGHTS true
#define existing_column(layer, column) min(column, (layer)->columns - 1)
#define STAGE_ALIGNMENT 128
#endif

/// Adds one split's products to `sums`. With `depthwise`, the left operand is the result of that convolution, and the
/// window is its.
INLINE void run_main_loop(Tile tile, const Layer* layer, const SlidingWindow* window, const Tiling* tiling,
                          const Matrices* matrices, const Depthwise* depthwise, TileCoord coord, local Vec128* stages,
                          Sum4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N]) {
  const uint own_row = (uint)get_local_id(0) / tile.step_vecs;
  const uint own_vec = (uint)get_local_id(0) % tile.step_vecs;
  const int weight_count = columns_of(tile) / load_row_step(tile);
  uint weight_rows[MAX_LOADS];
  UNROLLED_TO(n, weight_count, MAX_LOADS) {
    const int column = coord.column + column_staged_at(own_row + n * load_row_step(tile));
    weight_rows[n] = pin_in_register(existing_column(layer, column) * layer->weight_stride);
  }
  Patch patches[MAX_LOADS];
  find_patches(tile, layer, window, tiling, coord.row + own_row, patches);

  const int step = tile.step_vecs * VEC_ELEMENTS;
  const int first = coord.split * tiling->split_depth;
  const int steps =
      (tiling->phases & kComputeSplits) != 0 ? (min(tiling->split_depth, layer->depth - first) + step - 1) / step : 0;
  const int stage_size = (rows_of(tile) + columns_of(tile)) * tile.step_vecs;
  const bool loads_vecs = pin_in_register((uint)can_load_vecs(layer, matrices->x));
  int depth = first + own_vec * VEC_ELEMENTS;
  Tap tap = {depth, PAST_ROWS_BIT, layer->is_pointwise ? depth : layer->channels.value};
  global const Weight* weights = matrices->weights + depth;
  const OperandOffsets offsets = operand_offsets(tile);
  const uint own_offset = pin_in_register(swizzled_offset(tile, own_row, own_vec));
  local Vec128* const first_stage = pin_pointer_in_register(stages);
  uint stage = 0;
#pragma unroll 1
  for (int staged = 0; staged < steps + tile.stages - 1; ++staged) {
    wait_async_copies(tile.stages - 2);
    const uint next_stage = stage == (tile.stages - 1) * stage_size ? 0 : stage + stage_size;
#ifdef WARPGROUPS
    publish_to_warpgroups();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (staged >= tile.stages - 1) {
      multiply_step(tile, first_stage + next_stage, offsets, sums);  // It runs while the copies are being started.
    }
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    if (staged < steps) {
      local Vec128* to = vec_at(first_stage + stage, own_offset, 0);
      UNROLLED_TO(n, weight_count, MAX_LOADS) {
        copy_async(to + (patches_per_item(tile) + n) * items_of(tile), weights + weight_rows[n], depth < layer->depth,
                   CACHES_WEIGHTS);
      }
      if (depthwise != 0) {
#ifdef FLOATS
        stage_depthwise_results(tile, layer, window, tiling, matrices->x, depthwise, patches, depth, to);
#endif
      } else if (loads_vecs) {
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
    commit_async_copies();
    stage = next_stage;
#ifdef WARPGROUPS
    wait_for_wgmma(tile.fragments_n, sums[0]);
#else
    if (staged >= tile.stages - 1 && coord.row + warp_row(tile) < layer->rows) {
      multiply_step(tile, first_stage + stage, offsets, sums);
    }
#endif
  }
}

/// Returns whether this work group adds up the tile's splits (see split_k.cl), and so has the totals in `sums`.
INLINE bool reduce_splits(Tile tile, const Tiling* tiling, TileCoord coord, global Sum4* partials,
                          global uint* arrivals, local Vec128* stages, Sum4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N]) {
  const int count = tile.fragments_m * tile.fragments_n;
  const int split_size = count * items_of(tile);
  partials += coord.tile * tiling->splits.value * split_size + get_local_id(0);
  if ((tiling->phases & kComputeSplits) != 0) {
    UNROLLED_TO(n, count, MAX_FRAGMENTS_M * MAX_FRAGMENTS_N) {
      partials[coord.split * split_size + n * items_of(tile)] = sums[n / tile.fragments_n][n % tile.fragments_n];
      sums[n / tile.fragments_n][n % tile.fragments_n] = 0;
    }
  }
  const bool reduces = adds_up_splits(tiling, arrivals + coord.tile, stages);
  // Several splits are read together where the registers allow, since each read waits for memory.
  const int together = count < 16 ? 16 / count : 1;
#pragma unroll 1
  for (int split = 0; reduces && split < tiling->splits.value; split += together) {
    UNROLLED_TO(n, together * count, 24) {
      sums[n % count / tile.fragments_n][n % tile.fragments_n] +=
          split + n / count < tiling->splits.value ? partials[split * split_size + n * items_of(tile)] : 0;
    }
  }
  return reduces;
}

INLINE void multiply_tile(Tile tile, const Layer* layer, const SlidingWindow* window, const Tiling* tiling,
                          const Matrices* matrices, const Depthwise* depthwise, TileCoord coord, global Sum4* partials,
                          global uint* arrivals, local Vec128* stages) {
#ifdef FLOATS
  prefetch_epilogue_inputs(tile, layer, matrices, coord.row, coord.column);
#endif
  Sum4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N];
  UNROLLED_TO(i, tile.fragments_m, MAX_FRAGMENTS_M) {
    UNROLLED_TO(j, tile.fragments_n, MAX_FRAGMENTS_N) {
      sums[i][j] = 0;
    }
  }
  run_main_loop(tile, layer, window, tiling, matrices, depthwise, coord, stages, sums);
  if (tiling->splits.value == 1 || reduce_splits(tile, tiling, coord, partials, arrivals, stages, sums)) {
    apply_tile_epilogue(tile, layer, window, matrices, coord.row, coord.column, sums);
  }
}

#define TILE_TENSORS LAYER_TENSORS, partials, arrivals
#define TILE_ARGUMENTS LAYER_ARGUMENTS, Tiling tiling

#define TILE_BODY(window, depthwise, fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count)  \
  local Vec128 stages[stage_count * step_vecs * (16 * fragments_m * warps_m + 8 * fragments_n * warps_n)] \
      __attribute__((aligned(STAGE_ALIGNMENT)));                                                          \
  const Tile tile = {fragments_m, fragments_n, warps_m, warps_n, step_vecs, stage_count};                 \
  const TileCoord coord = coord_of(tile, &tiling);                                                        \
  MATRICES(matrices, coord.matrix);                                                                       \
  multiply_tile(tile, &layer, &window, &tiling, &matrices, depthwise, coord, DATA(partials), DATA(arrivals), stages)
