// Ends a tile's sums, and writes them. A lane has two rows of each fragment, and of each row, every fourth chunk.

#include "tile.cl"

/// A lane's rows are 8 apart, and each has this many quads.
INLINE int quad_count(Tile tile) {
  return tile.fragments_across / 2;
}

/// Loops over a lane's quads, or over the first quad of each of its chunks.
#define EACH_QUAD(i, quad) \
  UNROLLED_TO(i, 2 * tile.fragments_down, 2 * MOST_DOWN) UNROLLED_TO(quad, quad_count(tile), MOST_ACROSS / 2)
#define EACH_CHUNK(i, quad) EACH_QUAD(i, quad) if (quad % QUADS == 0)

#ifdef FLOATS

/// Asks for the bias and the residual now, so that the ending need not wait for memory.
INLINE void warm_ending(Tile tile, const Layer* layer, const Matrices* matrices, int first_row, int first_column) {
  const uint line = 128 / STORED_BYTES;
  const uint lines = (columns_of(tile) + line - 1) / line;
  const uint id = get_local_id(0);
  const int channel = matrices->first_channel + min(first_column + (int)(id % lines * line), layer->columns - 1);
  if (matrices->bias != 0 && id < lines) {
    warm_cache((global const Stored*)matrices->bias + channel);
  }
#pragma unroll 1
  for (int row = id / lines; matrices->residual != 0 && row < rows_of(tile); row += items_of(tile) / lines) {
    warm_cache(matrices->residual +
               (matrices->first_row + min(first_row + row, layer->rows - 1)) * layer->residual_stride + channel);
  }
}

INLINE bool ends_in_whole_chunks(const Layer* layer, const Matrices* matrices) {
  const int residual_stride = matrices->residual != 0 ? layer->residual_stride : 0;
  return is_aligned(matrices->y, 16) && is_aligned(matrices->bias, 16) && is_aligned(matrices->residual, 16) &&
         (layer->columns | layer->y_stride | residual_stride | matrices->first_channel) % LANES == 0;
}

INLINE bool is_within(const Layer* layer, int row, int column) {
  return (row < layer->rows) & (column < layer->columns);
}

/// Adds the chunks of a tensor that match a lane's, which start at `row` and `column`.
INLINE void add_chunks(Tile tile, const Layer* layer, global const Stored* first, bool has_rows, int stride, int row,
                       int column, Sum4 quads[2 * MOST_DOWN][MOST_ACROSS / 2]) {
  EACH_CHUNK(i, quad) {
    const bool is_real = is_within(layer, has_rows ? row + 8 * i : 0, column + column_of_quad(quad));
    const Chunk chunk = is_real ? *(global const Chunk*)(first + (uint)(8 * i * stride) + column_of_quad(quad)) : 0;
    UNROLLED(n, QUADS) {
      quads[i][quad + n] += quad_of(chunk, n);
    }
  }
}

/// As `finish`, for all a lane's quads, with each choice made once.
INLINE void finish_chunks(Tile tile, const Layer* layer, const Matrices* matrices, int row, int column,
                          Sum4 quads[2 * MOST_DOWN][MOST_ACROSS / 2]) {
  const uint first_row = matrices->first_row + row;
  const uint channel = matrices->first_channel + column;
  if (matrices->bias != 0) {
    add_chunks(tile, layer, (global const Stored*)matrices->bias + channel, false, 0, row, column, quads);
  }
  global const Stored* residual = matrices->residual + (first_row * layer->residual_stride + channel);
  if (matrices->residual != 0 && !layer->residual_last) {
    add_chunks(tile, layer, residual, true, layer->residual_stride, row, column, quads);
  }
  const Function activation = layer->activation;
  if (activation.operation == kClamp) {
    EACH_QUAD(i, quad) {
      quads[i][quad] = limit(quads[i][quad], activation.alpha, activation.beta);
    }
  } else if (activation.operation != kIdentity) {
    EACH_QUAD(i, quad) {
      quads[i][quad] = other_function(activation.operation, activation.alpha, activation.beta, quads[i][quad]);
    }
  }
  if (matrices->residual != 0 && layer->residual_last) {
    add_chunks(tile, layer, residual, true, layer->residual_stride, row, column, quads);
  }
  global Stored* y = (global Stored*)matrices->y + (first_row * layer->y_stride + channel);
  EACH_CHUNK(i, quad) {
    if (is_within(layer, row + 8 * i, column + column_of_quad(quad))) {
      *(global Chunk*)(y + (uint)(8 * i * layer->y_stride) + column_of_quad(quad)) = chunk_of(quads[i] + quad);
    }
  }
}

#endif

INLINE void finish_tile(Tile tile, const Layer* layer, const Matrices* matrices, int first_row, int first_column,
                        Sum4 sums[MOST_DOWN][MOST_ACROSS]) {
  const int row = first_row + lane_row(tile);
  const int column = first_column + lane_column(tile);
  Sum4 quads[2 * MOST_DOWN][MOST_ACROSS / 2];
  EACH_QUAD(i, quad) {
    quads[i][quad] = quad_in_row(sums, i, quad);
  }
#ifdef FLOATS
  if (ends_in_whole_chunks(layer, matrices)) {
    finish_chunks(tile, layer, matrices, row, column, quads);
    return;
  }
#endif
  // This loop is too long to unroll. To stay in registers it takes the first quad each time, and moves the others up.
  const int count = quad_count(tile);
#pragma unroll 1
  for (int done = 0; done < 2 * tile.fragments_down * count; ++done) {
    finish(layer, matrices, quads[0][0], row + done / count * 8, column + column_of_quad(done % count));
    EACH_QUAD(i, quad) {
      if (quad + 1 < count || i + 1 < 2 * tile.fragments_down) {
        quads[i][quad] = quads[i + (quad + 1) / count][(quad + 1) % count];
      }
    }
  }
}
