// Attention for devices with local memory of their own. A work group has a tile of one head's queries. Each pass is two
// products of tile.cl: the queries by the keys, and then their weights by the values. A lane has two quads in each of
// two rows, of the scores and of the sums alike, and 8 lanes share a row.

#include "attention.cl"
#include "tile.cl"

#define TILE ((Tile){1, 4, 2, 2, 8, 1})
#define STEP (8 * LANES)           // The depth of a stage.
#define STAGES (kTileKeys / STEP)  // Together they hold one pass.
#define STAGE_SIZE (8 * (kTileQueries + kTileKeys))
#define SEATS 8

INLINE bool reads_whole_chunks(const Attention* attention, const Head* head) {
  const int strides = attention->q.row_stride | attention->k.row_stride | attention->v.row_stride;
  return is_aligned(head->q, 16) && is_aligned(head->k, 16) && is_aligned(head->v, 16) &&
         (strides | attention->key_size | attention->value_size) % LANES == 0;
}

/// The first `count` elements of a chunk, and then zeros.
static Chunk gather_chunk(global const Stored* from, int count) {
  float4 quads[QUADS];
  UNROLLED(quad, QUADS) {
    quads[quad] = count > 4 * quad ? load(from + 4 * quad, 1, count - 4 * quad, (Coding){0}) : 0;
  }
  return chunk_of(quads);
}

/// Fills one stage.
INLINE void stage_queries_and_keys(const Attention* attention, const Head* head, bool is_whole, int first_query,
                                   int first_key, int first_depth, local Chunk* stage) {
  const uint first_row = (uint)get_local_id(0) / 8;
  const uint own_chunk = (uint)get_local_id(0) % 8;
  const int depth = first_depth + own_chunk * LANES;
  local Chunk* to = chunk_at(stage, byte_of(TILE, first_row, own_chunk), 0);
  UNROLLED(n, STAGE_SIZE / kTileItems) {
    const int position = first_row + n * kTileItems / 8;
    const bool is_query = n < 8 * kTileQueries / kTileItems;
    const int row = is_query ? first_query + position : first_key + column_staged_at(position - kTileQueries);
    const bool is_real = row < (is_query ? attention->queries : head->end_key) && depth < attention->key_size;
    global const Stored* from = (is_query ? head->q : head->k) +
                                (is_real ? row * (is_query ? attention->q : attention->k).row_stride + depth : 0);
    if (is_whole) {
      start_copy(to + n * kTileItems, from, is_real, is_query);
    } else {
      to[n * kTileItems] = gather_chunk(from, is_real ? attention->key_size - depth : 0);
    }
  }
}

/// Scales the queries that this work item staged, which it can see without a barrier.
INLINE void scale_queries(const Attention* attention, local Chunk* stage) {
#ifndef FLOAT16
  local Chunk* own = chunk_at(stage, byte_of(TILE, (uint)get_local_id(0) / 8, (uint)get_local_id(0) % 8), 0);
  UNROLLED(n, 8 * kTileQueries / kTileItems) {
    own[n * kTileItems] = as_uint4(as_float4(own[n * kTileItems]) * attention->query_scale);
  }
#endif
}

/// A work item moves one quad of the values' columns, for one chunk of keys in each stage.
INLINE int own_value_column(void) {
  return get_local_id(0) % (kTileValues / 4) * 4;
}

INLINE int own_key_chunk(void) {
  return get_local_id(0) / (kTileValues / 4);
}

INLINE void fetch_values(const Attention* attention, const Head* head, bool is_whole, int first_key, int first_column,
                         Raw4 values[STAGES * LANES]) {
  const int column = first_column + own_value_column();
  UNROLLED(n, STAGES * LANES) {
    const int key = first_key + n / LANES * STEP + own_key_chunk() * LANES + n % LANES;
    const int count = key < head->end_key ? min(attention->value_size - column, 4) : 0;
    global const Stored* from = head->v + (min(key, head->end_key - 1) * attention->v.row_stride + column);
    if (is_whole) {
      values[n] = count > 0 ? *(global const Raw4*)from : 0;
    } else {
#ifdef FLOAT16
      values[n] = gather_chunk(from, count).lo;
#else
      values[n] = as_float4(gather_chunk(from, count));
#endif
    }
  }
}

/// Transposed, so that the keys are the depth.
INLINE void stage_values(const Raw4 values[STAGES * LANES], local Chunk* stages) {
  UNROLLED(stage, STAGES) {
    float4 columns[QUADS][4];
    UNROLLED(quad, QUADS) {
      float4 rows[4];
      UNROLLED(n, 4) {
        rows[n] = decode4(values[stage * LANES + 4 * quad + n], 0);
      }
      transpose_quads(rows, columns[quad]);
    }
    UNROLLED(n, 4) {
      const float4 quads[2] = {columns[0][n], columns[QUADS - 1][n]};
      const uint row = kTileQueries + position_of_column(own_value_column() + n);
      *chunk_at(stages + stage * STAGE_SIZE, byte_of(TILE, row, own_key_chunk()), 0) = chunk_of(quads);
    }
  }
}

INLINE void stage_weights(int row, const float4 weights[2], local Chunk* stages) {
  UNROLLED(n, 2 / QUADS) {
    const uint key = lane_column(TILE) + column_of_quad(n * QUADS);
    *chunk_at(stages + key / STEP * STAGE_SIZE, byte_of(TILE, row, key % STEP / LANES), 0) =
        chunk_of(weights + n * QUADS);
  }
}

INLINE void multiply_stages(local Chunk* stages, int depth, float4 sums[MOST_DOWN][MOST_ACROSS]) {
  const Reader reader = reader_of(TILE);
#pragma unroll 1
  for (int stage = 0; stage < STAGES && stage * STEP < depth; ++stage) {
    multiply_step(TILE, stages + stage * STAGE_SIZE, reader, sums);
  }
}

/// Where a lane leaves a number for the others of its row.
INLINE local float* seat_in(local float4* rows, int row) {
  return (local float*)rows + row * SEATS + get_local_id(0) / 32 % 2 * 4 + get_local_id(0) % 4;
}

GROUP_KERNEL(kTileItems) void attend_in_tiles(ATTENTION_ARGUMENTS, Divisor tiles_down, Divisor tiles_across) {
  local Chunk stages[STAGES * STAGE_SIZE] __attribute__((aligned(128)));
  local float4 shared[kTileQueries * SEATS / 4];
  local int wanted_key;  // The first of the latest pass that any lane needs.
  int index = get_group_id(0);
  const int first_column = kTileValues * take_digit(&index, tiles_across);
  const int first_query = kTileQueries * take_digit(&index, tiles_down);
  const int slice = take_digit(&index, attention.slices);
  HEAD(head, index, slice);
  const bool is_whole = reads_whole_chunks(&attention, &head);
  const int row = lane_row(TILE);
  if (get_local_id(0) == 0) {
    wanted_key = -1;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  float peaks[2] = {-INFINITY, -INFINITY};
  float totals[2] = {0, 0};
  float4 sums[MOST_DOWN][MOST_ACROSS] = {0};
#pragma unroll 1
  for (int key = head.first_key; key < head.end_key; key += kTileKeys) {
    float4 scores[2][2];
    bool is_hidden = true;
    UNROLLED(n, 4) {
      scores[n / 2][n % 2] =
          bias_of(&attention, &head, first_query + row + n / 2 * 8, key + lane_column(TILE) + column_of_quad(n % 2));
      is_hidden &= are_hidden(&attention, scores[n / 2][n % 2], peaks[n / 2]);
    }
    if (head.mask != 0 && !is_hidden) {
      atomic_max(&wanted_key, key);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool is_wanted = head.mask == 0 || READ_NOW(int, &wanted_key) == key;

    Raw4 values[STAGES * LANES] = {0};  // Asked for now, so that they come while the scores are worked out.
    if (is_wanted) {
      fetch_values(&attention, &head, is_whole, key, first_column, values);
    }
    float4 products[MOST_DOWN][MOST_ACROSS] = {0};
#pragma unroll 1
    for (int depth = 0; depth < attention.key_size; depth += STAGES * STEP) {
      const int depth_left = is_wanted ? attention.key_size - depth : 0;
#pragma unroll 1
      for (int stage = 0; stage < STAGES && stage * STEP < depth_left; ++stage) {
        stage_queries_and_keys(&attention, &head, is_whole, first_query, key, depth + stage * STEP,
                               stages + stage * STAGE_SIZE);
      }
      close_batch_of_copies();
      wait_for_copies(0);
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
      *seat_in(shared, row + 8 * i) = largest_of(fmax(scores[i][0], scores[i][1]));
    }
    stage_values(values, stages);
    barrier(CLK_LOCAL_MEM_FENCE);
    float shrinks[2];
    UNROLLED(i, 2) {
      local const float4* seats = shared + 2 * (row + 8 * i);
      shrinks[i] = to_weights(&attention, largest_of(fmax(seats[0], seats[1])), scores[i], &peaks[i], &totals[i]);
      stage_weights(row + 8 * i, scores[i], stages);
    }
    UNROLLED(j, 4) {
      sums[0][j] *= (float4)(shrinks[0], shrinks[0], shrinks[1], shrinks[1]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool has_columns = first_column + (int)warp_column(TILE) < attention.value_size;
    multiply_stages(stages, is_wanted && has_columns ? head.end_key - key : 0, sums);
  }

  UNROLLED(i, 2) {
    *seat_in(shared, row + 8 * i) = totals[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED(n, 4) {
    const int i = n / 2;
    const int query = first_query + row + 8 * i;
    const int column = first_column + lane_column(TILE) + column_of_quad(n % 2);
    const float total = sum_of(shared[2 * (row + 8 * i)] + shared[2 * (row + 8 * i) + 1]);
    if (attention.slices.value == 1) {
      write_results(&attention, &head, query, column, quad_in_row(sums, i, n % 2), total);
    } else if (query < attention.queries && column < attention.value_size) {
      global float4* partial = partial_row(&attention, &head, query);
      partial[column / 4] = quad_in_row(sums, i, n % 2);
      if (column == 0) {
        partial[attention.value_quads.value] = (float4)(peaks[i], total, 0, 0);
      }
    }
  }
}
