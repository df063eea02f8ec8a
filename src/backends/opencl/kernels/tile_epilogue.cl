// The epilogue of the tiled GEMM (see tile_gemm.cl). A lane has two rows of each fragment, and in each row, every
// fourth vec.

#include "direct_convolution.cl"
#include "tile.cl"

/// A lane's rows are 8 apart, and each has this many quads.
INLINE int quad_count(Tile tile) {
  return tile.fragments_n / 2;
}

/// Loops over a lane's quads, or over the first quad of each of its vecs.
#define EACH_QUAD(i, quad) \
  UNROLLED_TO(i, 2 * tile.fragments_m, 2 * MAX_FRAGMENTS_M) UNROLLED_TO(quad, quad_count(tile), MAX_FRAGMENTS_N / 2)
#define EACH_VEC(i, quad) EACH_QUAD(i, quad) if (quad % VEC_QUADS == 0)

#ifdef FLOATS

/// Prefetches the bias and the residual before the main loop, so that the epilogue need not wait for memory.
INLINE void prefetch_epilogue_inputs(Tile tile, const Layer* layer, const Matrices* matrices, int first_row,
                                     int first_column) {
  const uint line = 128 / STORED_BYTES;
  const uint lines = (columns_of(tile) + line - 1) / line;
  const uint id = get_local_id(0);
  const int channel = matrices->first_channel + min(first_column + (int)(id % lines * line), layer->columns - 1);
  if (matrices->bias != 0 && id < lines) {
    prefetch_l2((global const Stored*)matrices->bias + channel);
  }
#pragma unroll 1
  for (int row = id / lines; matrices->residual != 0 && row < rows_of(tile); row += items_of(tile) / lines) {
    prefetch_l2(matrices->residual +
                (matrices->first_row + min(first_row + row, layer->rows - 1)) * layer->residual_stride + channel);
  }
}

INLINE bool can_vectorise_epilogue(const Layer* layer, const Matrices* matrices) {
  const int residual_stride = matrices->residual != 0 ? layer->residual_stride : 0;
  return is_aligned(matrices->y, 16) && is_aligned(matrices->bias, 16) && is_aligned(matrices->residual, 16) &&
         (layer->columns | layer->y_stride | residual_stride | matrices->first_channel) % VEC_ELEMENTS == 0;
}

INLINE bool has_nan(Tile tile, Sum4 quads[2 * MAX_FRAGMENTS_M][MAX_FRAGMENTS_N / 2]) {
  int4 found = 0;
  EACH_QUAD(i, quad) {
    found |= isnan(quads[i][quad]);
  }
  return any(found);
}

INLINE bool is_within(const Layer* layer, int row, int column) {
  return (row < layer->rows) & (column < layer->columns);
}

/// Adds a bias, or with `has_rows` a residual, to a lane's quads, which start at `row` and `column`.
INLINE void add_vecs(Tile tile, const Layer* layer, global const Stored* first, bool has_rows, int stride, int row,
                     int column, Sum4 quads[2 * MAX_FRAGMENTS_M][MAX_FRAGMENTS_N / 2]) {
  EACH_VEC(i, quad) {
    const bool is_valid = is_within(layer, has_rows ? row + 8 * i : 0, column + column_of_quad(quad));
    const Vec128 vec = is_valid ? *(global const Vec128*)(first + (uint)(8 * i * stride) + column_of_quad(quad)) : 0;
    UNROLLED(n, VEC_QUADS) {
      quads[i][quad + n] += quad_of(vec, n);
    }
  }
}

/// As `apply_epilogue`, for all a lane's quads: it takes each branch once, and loads and stores whole vecs.
INLINE void apply_vector_epilogue(Tile tile, const Layer* layer, const Matrices* matrices, int row, int column,
                                  Sum4 quads[2 * MAX_FRAGMENTS_M][MAX_FRAGMENTS_N / 2]) {
  const uint first_row = matrices->first_row + row;
  const uint channel = matrices->first_channel + column;
  if (matrices->bias != 0) {
    add_vecs(tile, layer, (global const Stored*)matrices->bias + channel, false, 0, row, column, quads);
  }
  global const Stored* residual = matrices->residual + (first_row * layer->residual_stride + channel);
  if (matrices->residual != 0 && !layer->residual_last) {
    add_vecs(tile, layer, residual, true, layer->residual_stride, row, column, quads);
  }
  const Function activation = layer->activation;
  if (activation.operation == kClamp) {
    EACH_QUAD(i, quad) {
      quads[i][quad] = clamp_keeping_nan(quads[i][quad], activation.alpha, activation.beta);
    }
  } else if (activation.operation == kSilu) {  // A call for each quad would take as long as a shallow tile's products.
    EACH_QUAD(i, quad) {
      quads[i][quad] = gated(quads[i][quad], quads[i][quad]);
    }
  } else if (activation.operation == kGelu) {
    EACH_QUAD(i, quad) {
      quads[i][quad] = gelu(quads[i][quad]);
    }
  } else if (activation.operation != kIdentity) {
    EACH_QUAD(i, quad) {
      quads[i][quad] = other_function(activation.operation, activation.alpha, activation.beta, quads[i][quad]);
    }
  }
  if (matrices->residual != 0 && layer->residual_last) {
    add_vecs(tile, layer, residual, true, layer->residual_stride, row, column, quads);
  }
  global Stored* y = (global Stored*)matrices->y + (first_row * layer->y_stride + channel);
  EACH_VEC(i, quad) {
    if (is_within(layer, row + 8 * i, column + column_of_quad(quad))) {
      *(global Vec128*)(y + (uint)(8 * i * layer->y_stride) + column_of_quad(quad)) = vec_of(quads[i] + quad);
    }
  }
}

#endif

INLINE void apply_tile_epilogue(Tile tile, const Layer* layer, const SlidingWindow* window, const Matrices* matrices,
                                int first_row, int first_column, Sum4 sums[MAX_FRAGMENTS_M][MAX_FRAGMENTS_N]) {
  const int row = first_row + lane_row(tile);
  const int column = first_column + lane_column(tile);
  Sum4 quads[2 * MAX_FRAGMENTS_M][MAX_FRAGMENTS_N / 2];
  EACH_QUAD(i, quad) {
    quads[i][quad] = quad_in_row(sums, i, quad);
  }
#ifdef FLOATS
  if (can_vectorise_epilogue(layer, matrices) && !(window->is_transposed && has_nan(tile, quads))) {
    apply_vector_epilogue(tile, layer, matrices, row, column, quads);
    return;
  }
#endif
  // The general epilogue is too long to unroll, and a run-time index would move the quads out of registers. So the loop
  // always takes the first, and shifts the rest up.
  const int count = quad_count(tile);
#pragma unroll 1
  for (int done = 0; done < 2 * tile.fragments_m * count; ++done) {
    const int quad_row = row + done / count * 8;
    const int quad_column = column + column_of_quad(done % count);
    const Sum4 first =
        redo_transposed_nans(layer, window, matrices, /*is_nk=*/true, quads[0][0], quad_row, quad_column);
    apply_epilogue(layer, matrices, first, quad_row, quad_column);
    EACH_QUAD(i, quad) {
      if (quad + 1 < count || i + 1 < 2 * tile.fragments_m) {
        quads[i][quad] = quads[i + (quad + 1) / count][(quad + 1) % count];
      }
    }
  }
}
