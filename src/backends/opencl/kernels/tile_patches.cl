// Stages rows of a convolution's implicit matrix, each of which is the patch under the window at one output pixel.
//
// A work item stages the same chunk of several rows. An element's offset is a part from its patch plus a part from its
// tap, and it is padding if the two share a bit.

#include "tile.cl"

#define PAST_THE_END 0x80000000  // The bit of a tap beyond the depth, which every patch has.

typedef struct {
  uint at;
  uint outside;  // The bits of the taps that read no input.
} Patch;

typedef struct {
  uint at;
  uint bits;
  int channel;
} Tap;

/// The rows that one work item stages are this far apart.
INLINE int rows_apart(Tile tile) {
  return items_of(tile) / tile.chunks;
}

INLINE int patch_count(Tile tile) {
  return rows_of(tile) / rows_apart(tile);
}

/// A distance among a transposed convolution's spread inputs, in inputs. Where a tap reads an input, its distance and
/// its corner's leave the same remainder, so each can be divided alone.
INLINE int unspread(const Sliding* window, int i, int distance) {
  return window->is_transposed ? divide(max(distance, 0), window->axes[i].stride) : distance;
}

INLINE uint offset_of(const Layer* layer, const Sliding* window, uint image, uint z, uint y, uint x) {
  return (((image * window->axes[0].input + z) * window->axes[1].input + y) * window->axes[2].input + x) *
         layer->x_stride;
}

INLINE void slide_to_patches(int count, const Layer* layer, const Sliding* window, const Tiling* tiling,
                             const int* rows, Patch* patches) {
  Corner corners[MOST_LOADS];
  UNROLLED_TO(n, count, MOST_LOADS) {
    const Corner corner = corners[n] = corner_of(window, rows[n]);
    patches[n].at = offset_of(layer, window, corner.image, unspread(window, 0, corner.at[0]),
                              unspread(window, 1, corner.at[1]), unspread(window, 2, corner.at[2]));
  }
  UNROLLED(i, 3) {
#pragma unroll 1
    for (int tap = 0; tiling->first_tap_bits[i] != 0 && tap < window->axes[i].taps.value; ++tap) {
      UNROLLED_TO(n, count, MOST_LOADS) {
        patches[n].outside |= tap_position(window, corners[n], i, tap) < 0 ? tiling->first_tap_bits[i] << tap : 0;
      }
    }
  }
}

/// A copy of a window for which the compiler can see that it is not transposed.
INLINE Sliding forward(const Sliding* window) {
  return (Sliding){{window->axes[0], window->axes[1], window->axes[2]}, 0};
}

/// Rows past the last are copies of it.
INLINE void find_patches(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling, int first_row,
                         Patch patches[MOST_LOADS]) {
  int rows[MOST_LOADS];
  UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
    rows[n] = min(first_row + n * rows_apart(tile), layer->rows - 1);
    patches[n] = (Patch){rows[n] * layer->x_stride, PAST_THE_END};
  }
  if (window->is_transposed) {
    // Unrolled, this rare case would be a sixth of the program's build. Each patch joins the end, and the others move
    // up.
#pragma unroll 1
    for (int done = 0; done < patch_count(tile); ++done) {
      const int row = min(first_row + done * rows_apart(tile), layer->rows - 1);
      Patch patch = {0, PAST_THE_END};
      slide_to_patches(1, layer, window, tiling, &row, &patch);
      UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
        patches[n] = n + 1 < patch_count(tile) ? patches[(n + 1) % MOST_LOADS] : patch;
      }
    }
  } else if (!layer->is_pointwise) {
    const Sliding plain = forward(window);
    slide_to_patches(patch_count(tile), layer, &plain, tiling, rows, patches);
  }
}

INLINE Tap tap_of(const Layer* layer, const Sliding* window, const Tiling* tiling, int z, int y, int x, int channel) {
  const uint distance =
      offset_of(layer, window, 0, unspread(window, 0, z * window->axes[0].dilation),
                unspread(window, 1, y * window->axes[1].dilation), unspread(window, 2, x * window->axes[2].dilation));
  return (Tap){(window->is_transposed ? -distance : distance) + channel,
               tiling->first_tap_bits[0] << z | tiling->first_tap_bits[1] << y | tiling->first_tap_bits[2] << x,
               channel};
}

INLINE Tap tap_at_depth(const Layer* layer, const Sliding* window, const Tiling* tiling, int depth) {
  int rest = depth;
  const int channel = take_digit(&rest, layer->channels);
  const int x = take_digit(&rest, window->axes[2].taps);
  const int y = take_digit(&rest, window->axes[1].taps);
  Tap tap = tap_of(layer, window, tiling, rest, y, x, channel);
  tap.bits = depth < layer->depth ? tap.bits : PAST_THE_END;
  return tap;
}

INLINE bool reads_input(Patch patch, Tap tap) {
  return (patch.outside & tap.bits) == 0;
}

INLINE bool has_whole_chunks(const Layer* layer, global const Stored* x) {
  return is_aligned(x, LANES * STORED_BYTES) && (layer->x_stride | layer->channels.value) % LANES == 0;
}

/// For an input that `has_whole_chunks`.
INLINE void copy_patches(Tile tile, const Layer* layer, global const Stored* x, const Patch patches[MOST_LOADS],
                         Tap tap, local Chunk* to) {
  UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
    global const Stored* from = x + (patches[n].at + tap.at);
    const bool is_real = reads_input(patches[n], tap);
#ifdef FLOATS
    start_copy(to + n * items_of(tile), from, is_real, false);
#else
    Sum4 quads[QUADS];
    UNROLLED(quad, QUADS) {
      quads[quad] = is_real ? read4(from + 4 * quad, layer->coding) : 0;
    }
    to[n * items_of(tile)] = chunk_of(quads);
#endif
  }
}

/// An element's bits as a tile holds them.
INLINE uint staged_bits(global const Stored* from, Coding coding) {
#if defined(FLOAT16)
  return *(global const ushort*)from;
#elif defined(FLOAT32)
  return as_uint(*from);
#elif defined(BYTES)
  return (ushort)read1(from, coding);
#else
  return read1(from, coding);
#endif
}

/// For any input, an element at a time.
INLINE void gather_patches(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling,
                           global const Stored* x, const Patch patches[MOST_LOADS], int depth, local Chunk* to) {
  uint bits[MOST_LOADS][LANES];
  UNROLLED(lane, LANES) {
    const Tap tap = tap_at_depth(layer, window, tiling, depth + lane);
    UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
      bits[n][lane] = reads_input(patches[n], tap) ? staged_bits(x + (patches[n].at + tap.at), layer->coding) : 0;
    }
  }
  UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
    const uint* own = bits[n];
#if LANES == 8
    to[n * items_of(tile)] = (Chunk)(own[0], own[2], own[4], own[6]) | (Chunk)(own[1], own[3], own[5], own[7]) << 16;
#else
    to[n * items_of(tile)] = (Chunk)(own[0], own[1], own[2], own[3]);
#endif
  }
}

#ifdef FLOATS

/// A depthwise convolution of 3 x 3, whose results are the tile's rows. Its weights are [9, channels].
typedef struct {
  global const Stored* weights;
  global const Stored* bias;
  Function activation;
} Depthwise;

INLINE Chunk load_chunk(global const Stored* from, bool is_whole) {
  if (is_whole) {
    return *(global const Chunk*)from;
  }
  Sum4 quads[QUADS];
  UNROLLED(quad, QUADS) {
    quads[quad] = load(from + 4 * quad, 1, 4, (Coding){0});
  }
  return chunk_of(quads);
}

INLINE void add_tap(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling, global const Stored* x,
                    const Depthwise* depthwise, const Patch patches[MOST_LOADS], int channel, int index, bool is_whole,
                    Sum4 sums[MOST_LOADS][QUADS]) {
  const Tap tap = tap_of(layer, window, tiling, 0, index / 3, index % 3, channel);
  const Chunk weights = *(global const Chunk*)(depthwise->weights + index * layer->depth + channel);
  UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
    const Chunk values = reads_input(patches[n], tap) ? load_chunk(x + (patches[n].at + tap.at), is_whole) : 0;
    UNROLLED(quad, QUADS) {
      sums[n][quad] = fma(quad_of(values, quad), quad_of(weights, quad), sums[n][quad]);
    }
  }
}

/// The channels are a whole number of chunks.
INLINE void convolve_patches(Tile tile, const Layer* layer, const Sliding* window, const Tiling* tiling,
                             global const Stored* x, const Depthwise* depthwise, const Patch patches[MOST_LOADS],
                             int depth, local Chunk* to) {
  const int channel = min(depth, layer->depth - LANES);
  const Chunk bias = depthwise->bias != 0 ? load_chunk(depthwise->bias + channel, is_aligned(depthwise->bias, 16)) : 0;
  Sum4 sums[MOST_LOADS][QUADS] = {0};
  if (has_whole_chunks(layer, x)) {
    UNROLLED(index, 9) {
      add_tap(tile, layer, window, tiling, x, depthwise, patches, channel, index, true, sums);
    }
  } else {
#pragma unroll 1
    for (int index = 0; index < 9; ++index) {
      add_tap(tile, layer, window, tiling, x, depthwise, patches, channel, index, false, sums);
    }
  }
  UNROLLED_TO(n, patch_count(tile), MOST_LOADS) {
    UNROLLED(quad, QUADS) {
      sums[n][quad] = apply(depthwise->activation, sums[n][quad] + quad_of(bias, quad));
    }
    to[n * items_of(tile)] = depth == channel ? chunk_of(sums[n]) : 0;
  }
}

#else
typedef void Depthwise;
#endif
