// A tile's operands in local memory, and their product.
//
// Both operands are rows of chunks that run along the depth: one for each of the tile's rows, and then one for each of
// its columns. A lane of a warp holds four sums of each fragment: rows lane / 4 and 8 further down, of two columns.
// That is how a matrix unit leaves them, and the portable product does the same.

#include "layer.cl"

#if defined(FLOAT16) || defined(BYTES)
#define LANES 8  // Elements in a chunk.
#else
#define LANES 4
#endif
#define QUADS (LANES / 4)

#if defined(NVIDIA_PTX) && defined(FLOAT16)
#define MATRIX_UNITS
#endif

// Bounds on a tile's fragments, and on the chunks that a work item stages of each operand.
#define MOST_DOWN 2
#ifdef MATRIX_UNITS
#define MOST_ACROSS 8
#else
#define MOST_ACROSS 4
#endif
#define MOST_LOADS 4

INLINE int rows_of(Tile tile) {
  return 16 * tile.fragments_down * tile.warps_down;
}

INLINE int columns_of(Tile tile) {
  return 8 * tile.fragments_across * tile.warps_across;
}

INLINE int items_of(Tile tile) {
  return 32 * tile.warps_down * tile.warps_across;
}

/// Where this work item's warp starts in the tile.
INLINE uint warp_row(Tile tile) {
  return (uint)get_local_id(0) / 32 / tile.warps_across * 16 * tile.fragments_down;
}

INLINE uint warp_column(Tile tile) {
  return (uint)get_local_id(0) / 32 % tile.warps_across * 8 * tile.fragments_across;
}

/// A row's chunks are shuffled, so that one chunk of each of 8 rows covers all the banks. The shuffle repeats every 8.
INLINE uint byte_of(Tile tile, uint row, uint chunk) {
  return 16 * (row * tile.chunks + (chunk ^ (tile.chunks == 8 ? row % 8 : row / 2 % 4)));
}

/// The chunk that is `further` along the row than the one at `byte`. Their numbers must share no bit.
INLINE local Chunk* chunk_at(local Chunk* stage, uint byte, int further) {
  return (local Chunk*)((local uchar*)stage + (byte ^ 16 * further));
}

/// The bytes of a stage from which a lane reads the first row, and the first two columns, of its own.
typedef struct {
  uint row;
  uint columns[2];
} Reader;

/// Columns are staged in an order that leaves each lane with whole chunks of the output.
INLINE uint column_staged_at(uint position) {
  return position / (4 * LANES) * (4 * LANES) + position % 8 / 2 * LANES + position % (4 * LANES) / 8 * 2 +
         position % 2;
}

/// The inverse of that.
INLINE uint position_of_column(uint column) {
  return column / (4 * LANES) * (4 * LANES) + column % LANES / 2 * 8 + column % (4 * LANES) / LANES * 2 + column % 2;
}

/// Where a lane's sums start in the tile.
INLINE uint lane_row(Tile tile) {
  return warp_row(tile) + (uint)get_local_id(0) % 32 / 4;
}

INLINE uint lane_column(Tile tile) {
  return warp_column(tile) + (uint)get_local_id(0) % 4 * LANES;
}

/// Of a lane's quads in one row, from the first.
INLINE int column_of_quad(int quad) {
  return quad / QUADS * 4 * LANES + quad % QUADS * 4;
}

/// Four neighbouring sums of a lane's row `i`.
INLINE Sum4 quad_in_row(Sum4 sums[MOST_DOWN][MOST_ACROSS], int i, int quad) {
  const Sum4 left = sums[i / 2][2 * quad];
  const Sum4 right = sums[i / 2][2 * quad + 1];
  return i % 2 == 0 ? (Sum4)(left.lo, right.lo) : (Sum4)(left.hi, right.hi);
}

INLINE Sum4 quad_of(Chunk chunk, int quad) {
#if defined(FLOAT32)
  return as_float4(chunk);
#elif defined(FLOAT16)
  return widen_halves(quad == 0 ? chunk.lo : chunk.hi);
#elif defined(BYTES)
  return convert_int4(as_short4(quad == 0 ? chunk.lo : chunk.hi));
#else
  return convert_long4(as_int4(chunk));
#endif
}

INLINE Chunk chunk_of(const Sum4 quads[QUADS]) {
#if defined(FLOAT32)
  return as_uint4(quads[0]);
#elif defined(FLOAT16)
  return (Chunk)(narrow_to_halves(quads[0]), narrow_to_halves(quads[1]));
#elif defined(BYTES)
  return (Chunk)(as_uint2(convert_short4(quads[0])), as_uint2(convert_short4(quads[1])));
#else
  return convert_uint4(quads[0]);
#endif
}

#ifdef MATRIX_UNITS

INLINE Reader reader_of(Tile tile) {
  const uint lane = (uint)get_local_id(0) % 32;
  return (Reader){kept(byte_of(tile, warp_row(tile) + lane % 16, lane / 16)),
                  {kept(byte_of(tile, rows_of(tile) + warp_column(tile) + lane % 8 + lane / 16 * 8, lane / 8 % 2))}};
}

INLINE void multiply_step(Tile tile, local Chunk* stage, Reader reader, Sum4 sums[MOST_DOWN][MOST_ACROSS]) {
  UNROLLED_TO(pair, tile.chunks / 2, 4) {
    uint4 a[MOST_DOWN];
    uint4 b[MOST_ACROSS / 2];
    UNROLLED_TO(i, tile.fragments_down, MOST_DOWN) {
      a[i] = load_fragments(chunk_at(stage, reader.row, 2 * pair) + 16 * i * tile.chunks);
    }
    UNROLLED_TO(j, tile.fragments_across / 2, MOST_ACROSS / 2) {
      b[j] = load_fragments(chunk_at(stage, reader.columns[0], 2 * pair) + 16 * j * tile.chunks);
    }
    UNROLLED_TO(j, tile.fragments_across, MOST_ACROSS) {
      UNROLLED_TO(i, tile.fragments_down, MOST_DOWN) {
        sums[i][j] = multiply_fragments(a[i], j % 2 == 0 ? b[j / 2].lo : b[j / 2].hi, sums[i][j]);
      }
    }
  }
}

#else

INLINE Sum add_products(Sum4 a, Sum4 b, Sum sum) {
  return multiply_add(a.w, b.w, multiply_add(a.z, b.z, multiply_add(a.y, b.y, multiply_add(a.x, b.x, sum))));
}

INLINE Reader reader_of(Tile tile) {
  const uint lane = (uint)get_local_id(0) % 32;
  const uint column = rows_of(tile) + warp_column(tile) + lane % 4 * 2;
  return (Reader){kept(byte_of(tile, warp_row(tile) + lane / 4, 0)),
                  {kept(byte_of(tile, column, 0)), kept(byte_of(tile, column + 1, 0))}};
}

INLINE void multiply_step(Tile tile, local Chunk* stage, Reader reader, Sum4 sums[MOST_DOWN][MOST_ACROSS]) {
#if defined(NVIDIA_PTX) && defined(FLOATS)
#pragma unroll 4
#else
#pragma unroll 1
#endif
  for (int chunk = 0; chunk < tile.chunks; ++chunk) {
    UNROLLED(quad, QUADS) {
      Sum4 a[2 * MOST_DOWN];
      UNROLLED_TO(i, 2 * tile.fragments_down, 2 * MOST_DOWN) {
        a[i] = quad_of(chunk_at(stage, reader.row, chunk)[8 * i * tile.chunks], quad);
      }
      UNROLLED_TO(j, tile.fragments_across, MOST_ACROSS) {
        const Sum4 left = quad_of(chunk_at(stage, reader.columns[0], chunk)[8 * j * tile.chunks], quad);
        const Sum4 right = quad_of(chunk_at(stage, reader.columns[1], chunk)[8 * j * tile.chunks], quad);
        UNROLLED_TO(i, tile.fragments_down, MOST_DOWN) {
          const Sum4 old = sums[i][j];
          sums[i][j] = (Sum4)(add_products(a[2 * i], left, old.x), add_products(a[2 * i], right, old.y),
                              add_products(a[2 * i + 1], left, old.z), add_products(a[2 * i + 1], right, old.w));
        }
      }
    }
  }
}

#endif
