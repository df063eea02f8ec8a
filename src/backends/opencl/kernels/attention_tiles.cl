// Flash attention (see attention.cl) for devices with local memory of their own. A work group has 32 queries of one
// head, and takes 64 keys at a time. Each block of keys is two GEMMs of tile.cl, with the online softmax between them:
//
//   1. Stage Q and K, and multiply them for the scores.
//   2. Exchange each row's maximum through local memory, and turn the scores into weights P.
//   3. Stage P and the transpose of V over Q and K, rescale the sums, and add P V.
//
// A lane has two quads in each of two rows, of the scores and of the sums alike, and 8 lanes share a row.

#include "attention_vecs.cl"
#include "attention_warps.cl"

/// Not a compound literal: in an unrolled loop, Mesa 25 drops the stores to one's fields, and then reads them.
INLINE Tile attention_tile(void) {
  const Tile tile = {1, 4, 2, 2, 8, 1};
  return tile;
}

#define TILE attention_tile()
#define STEP (8 * VEC_ELEMENTS)    // The depth of a stage.
#define STAGES (kTileKeys / STEP)  // Together they hold one block of keys.
#define STAGE_SIZE (8 * (kTileQueries + kTileKeys))
#define ROW_LANES 8

/// Fills one stage.
INLINE void stage_queries_and_keys(const Attention* attention, const Head* head, bool loads_vecs, int first_query,
                                   int first_key, int first_depth, local Vec128* stage) {
  const uint first_row = (uint)get_local_id(0) / 8;
  const uint own_vec = (uint)get_local_id(0) % 8;
  const int depth = first_depth + own_vec * VEC_ELEMENTS;
  local Vec128* to = vec_at(stage, swizzled_offset(TILE, first_row, own_vec), 0);
  UNROLLED(n, STAGE_SIZE / kTileItems) {
    const int position = first_row + n * kTileItems / 8;
    const bool is_query = n < 8 * kTileQueries / kTileItems;
    const int row = is_query ? first_query + position : first_key + column_staged_at(position - kTileQueries);
    const bool is_valid = row < (is_query ? attention->queries : head->end_key) && depth < attention->key_size;
    global const Stored* from = (is_query ? head->q : head->k) +
                                (is_valid ? row * (is_query ? attention->q : attention->k).row_stride + depth : 0);
    if (loads_vecs) {
      copy_async(to + n * kTileItems, from, is_valid, is_query);
    } else {
      to[n * kTileItems] = gather_vec(from, is_valid ? attention->key_size - depth : 0);
    }
  }
}

/// Scales the queries that this work item staged, which it can see without a barrier.
INLINE void scale_queries(const Attention* attention, local Vec128* stage) {
#ifndef FLOAT16
  local Vec128* own = vec_at(stage, swizzled_offset(TILE, (uint)get_local_id(0) / 8, (uint)get_local_id(0) % 8), 0);
  UNROLLED(n, 8 * kTileQueries / kTileItems) {
    own[n * kTileItems] = as_uint4(as_float4(own[n * kTileItems]) * attention->query_scale);
  }
#endif
}

/// A work item copies one quad of V's columns, for one vec of keys in each stage.
INLINE int own_value_column(void) {
  return get_local_id(0) % (kTileValues / 4) * 4;
}

INLINE int own_key_vec(void) {
  return get_local_id(0) / (kTileValues / 4);
}

INLINE void fetch_values(const Attention* attention, const Head* head, bool loads_vecs, int first_key, int first_column,
                         Raw4 values[STAGES * VEC_ELEMENTS]) {
  const int column = first_column + own_value_column();
  UNROLLED(n, STAGES * VEC_ELEMENTS) {
    const int key = first_key + n / VEC_ELEMENTS * STEP + own_key_vec() * VEC_ELEMENTS + n % VEC_ELEMENTS;
    const int count = key < head->end_key ? min(attention->value_size - column, 4) : 0;
    global const Stored* from = head->v + (min(key, head->end_key - 1) * attention->v.row_stride + column);
    if (loads_vecs) {
      values[n] = count > 0 ? *(global const Raw4*)from : 0;
    } else {
#ifdef FLOAT16
      values[n] = gather_vec(from, count).lo;
#else
      values[n] = as_float4(gather_vec(from, count));
#endif
    }
  }
}

/// Transposed, since the keys are the reduction depth of P V.
INLINE void stage_values(const Raw4 values[STAGES * VEC_ELEMENTS], local Vec128* stages) {
  UNROLLED(stage, STAGES) {
    float4 columns[VEC_QUADS][4];
    UNROLLED(quad, VEC_QUADS) {
      float4 rows[4];
      UNROLLED(n, 4) {
        rows[n] = decode4(values[stage * VEC_ELEMENTS + 4 * quad + n], 0);
      }
      transpose_quads(rows, columns[quad]);
    }
    UNROLLED(n, 4) {
      const float4 quads[2] = {columns[0][n], columns[VEC_QUADS - 1][n]};
      const uint row = kTileQueries + position_of_column(own_value_column() + n);
      *vec_at(stages + stage * STAGE_SIZE, swizzled_offset(TILE, row, own_key_vec()), 0) = vec_of(quads);
    }
  }
}

INLINE void stage_weights(int row, const float4 weights[2], local Vec128* stages) {
  UNROLLED(n, 2 / VEC_QUADS) {
    const uint key = lane_column(TILE) + column_of_quad(n * VEC_QUADS);
    *vec_at(stages + key / STEP * STAGE_SIZE, swizzled_offset(TILE, row, key % STEP / VEC_ELEMENTS), 0) =
        vec_of(weights + n * VEC_QUADS);
  }
}

INLINE void multiply_stages(local Vec128* stages, int depth, float4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N]) {
  const OperandOffsets offsets = operand_offsets(TILE);
#pragma unroll 1
  for (int stage = 0; stage < STAGES && stage * STEP < depth; ++stage) {
    multiply_step(TILE, stages + stage * STAGE_SIZE, offsets, sums);
  }
}

/// A lane's slot for sharing a number with the other lanes of its row.
INLINE local float* slot_in(local float4* rows, int row) {
  return (local float*)rows + row * ROW_LANES + get_local_id(0) / 32 % 2 * 4 + get_local_id(0) % 4;
}

GROUP_KERNEL(kTileItems) void attend_in_tiles(ATTENTION_ARGUMENTS, Divisor tiles_down, Divisor tiles_across) {
  local Vec128 stages[STAGES * STAGE_SIZE] __attribute__((aligned(128)));
  local float4 shared[kTileQueries * ROW_LANES / 4];
  local int needed_key;  // The first key of the latest block that some lane cannot skip.
  int index = get_group_id(0);
  const int first_column = kTileValues * divmod(&index, tiles_across);
  const int first_query = kTileQueries * divmod(&index, tiles_down);
  const int split = divmod(&index, attention.splits);
  HEAD(head, index, split, first_query, kTileQueries);
  const bool loads_vecs = can_load_head_vecs(&attention, &head);
  const int row = lane_row(TILE);
  if (get_local_id(0) == 0) {
    needed_key = -1;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  float row_maxes[2] = {-INFINITY, -INFINITY};
  float denominators[2] = {0, 0};
  float4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N] = {0};
#pragma unroll 1
  for (int key = head.first_key; key < head.end_key; key += kTileKeys) {
    float4 scores[2][2];
    bool is_hidden = true;
    UNROLLED(n, 4) {
      scores[n / 2][n % 2] =
          bias_of(&attention, &head, first_query + row + n / 2 * 8, key + lane_column(TILE) + column_of_quad(n % 2));
      is_hidden &= are_hidden(&attention, scores[n / 2][n % 2], row_maxes[n / 2]);
    }
    if (head.mask != 0 && !is_hidden) {
      atomic_max(&needed_key, key);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool is_needed = head.mask == 0 || READ_NOW(int, &needed_key) == key;

    Raw4 values[STAGES * VEC_ELEMENTS] = {0};  // Loaded now, to overlap with the first GEMM.
    if (is_needed) {
      fetch_values(&attention, &head, loads_vecs, key, first_column, values);
    }
    float4 products[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N] = {0};
#pragma unroll 1
    for (int depth = 0; depth < attention.key_size; depth += STAGES * STEP) {
      const int depth_left = is_needed ? attention.key_size - depth : 0;
#pragma unroll 1
      for (int stage = 0; stage < STAGES && stage * STEP < depth_left; ++stage) {
        stage_queries_and_keys(&attention, &head, loads_vecs, first_query, key, depth + stage * STEP,
                               stages + stage * STAGE_SIZE);
      }
      commit_async_copies();
      wait_async_copies(0);
#pragma unroll 1
      for (int stage = 0; stage < STAGES && stage * STEP < depth_left; ++stage) {
        scale_queries(&attention, stages + stage * STAGE_SIZE);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      multiply_stages(stages, depth_left, products);
      barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLLED(i, 2) {
      UNROLLED(quad, 2) {
        scores[i][quad] = score_of(&attention, quad_in_row(products, i, quad), scores[i][quad]);
      }
      *slot_in(shared, row + 8 * i) = largest_of(fmax(scores[i][0], scores[i][1]));
    }
    stage_values(values, stages);
    barrier(CLK_LOCAL_MEM_FENCE);
    float rescales[2];
    UNROLLED(i, 2) {
      local const float4* slots = shared + 2 * (row + 8 * i);
      rescales[i] =
          update_softmax(&attention, largest_of(fmax(slots[0], slots[1])), scores[i], &row_maxes[i], &denominators[i]);
      stage_weights(row + 8 * i, scores[i], stages);
    }
    UNROLLED(j, 4) {
      sums[0][j] *= (float4)(rescales[0], rescales[0], rescales[1], rescales[1]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool has_columns = first_column + (int)warp_column(TILE) < attention.value_size;
    multiply_stages(stages, is_needed && has_columns ? head.end_key - key : 0, sums);
  }

  UNROLLED(i, 2) {
    *slot_in(shared, row + 8 * i) = denominators[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED(n, 4) {
    const int i = n / 2;
    const int query = first_query + row + 8 * i;
    const int column = first_column + lane_column(TILE) + column_of_quad(n % 2);
    const float denominator = sum_of(shared[2 * (row + 8 * i)] + shared[2 * (row + 8 * i) + 1]);
    if (attention.splits.value == 1) {
      write_results(&attention, &head, query, column, quad_in_row(sums, i, n % 2), denominator);
    } else if (query < attention.queries && column < attention.value_size) {
      global float4* partial = partial_row(&attention, &head, query);
      partial[column / 4] = quad_in_row(sums, i, n % 2);
      if (column == 0) {
        partial[attention.value_quads.value] = (float4)(row_maxes[i], denominator, 0, 0);
      }
    }
  }
}
