// CompressedMatMul: rows of floats times weights that are widened in registers (see compressed.cl).
//
//   kernel                  for                        a work item has
//   multiply_row            one row, as in decoding    every n-th octet of one column. Its neighbours read the octets
//   multiply_few_rows       the same, 4 rows at once   between, so loads coalesce, and their sums meet in local memory.
//   multiply_tile           many rows                  8 x 4 outputs of a tile, whose weights are widened once
//   multiply_row_alone      no local memory, as Mali   one output
//   multiply_block_alone    the same, with more rows   4 x 4 outputs
//
// Tiles that would not fill the device are split along the depth (split_k.cl). The order of each sum follows from the
// shapes and the device alone.

#include "compressed_operands.cl"
#include "split_k.cl"

#define PRODUCT_ARGUMENTS \
  TENSORS(7, (y, x, weights, scales, zero_points, bias, residual)), Compression format, CompressedProduct product

/// Each of a block's `parts` work items finds its range, and then rounds a share of it. `y` is dense.
kernel void round_input(TENSORS(2, (y, x)), int x_stride, int depth, int block, Divisor blocks, Divisor parts,
                        int has_zero_point, int items) {
  THIS_ITEM(item);
  int row = item;
  const int part = divmod(&row, parts);
  const int first = block * divmod(&row, blocks);
  const int length = min(block, depth - first);
  global const float* from = (global float*)DATA(x) + row * x_stride + first;
  global float* to = (global float*)DATA(y) + row * depth + first;
  const Steps steps = steps_of_block(from, length, has_zero_point);
  for (int at = 4 * part; at < length; at += 4 * parts.value) {
    store(rounded(quad_at(from + at, length - at), steps), to + at, 1, length - at);
  }
}

// One row, or a few.

/// Unless `rounded_block` is 0, the input is rounded in symmetric blocks of that length, a multiple of 4.
INLINE void stage_rows(const Compression* format, const CompressedProduct* product, const Operands* operands,
                       Divisor rounded_block, int rows, int first_row, int first_octet, int octets,
                       local float4* staged) {
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    global const float* from = input_row(product, operands, first_row + row);
    for (int quad = get_local_id(0); quad < 2 * octets; quad += kCompressedItems) {
      const int at = 8 * first_octet + 4 * quad;
      float4 x = quad_at(from + at, format->depth - at);
      if (rounded_block.value != 0 && at < format->depth) {
        const int first = divide(at, rounded_block) * rounded_block.value;
        x = rounded(x, steps_of_block(from + first, min(rounded_block.value, format->depth - first), false));
      }
      staged[staged_place(rows, row, quad / 2, quad % 2)] = x;
    }
  }
}

INLINE void add_staged_octet(int rows, local const float4* staged, int octet, float8 weights, float4 sums[kFewRows]) {
  UNROLLED_TO(row, rows, kFewRows) {
    const float8 x = (float8)(staged[staged_place(rows, row, octet, 0)], staged[staged_place(rows, row, octet, 1)]);
    sums[row] = add_products(x, weights, sums[row]);
  }
}

/// 2^`lane_bits` neighbouring work items share a column.
INLINE void multiply_rows(const Compression* format, const CompressedProduct* product, const Operands* operands,
                          Divisor rounded_block, Divisor groups_across, int lane_bits, int rows, local float4* staged,
                          local float* totals) {
  int group = get_group_id(0);
  const int columns = kCompressedItems >> lane_bits;
  const int first_column = columns * divmod(&group, groups_across);
  const int first_row = rows * group;
  const int lanes = 1 << lane_bits;
  const int item = get_local_id(0);
  const WeightRow weights = weight_row(format, operands->weights, first_column + (item >> lane_bits));
  const bool is_one_load = is_regular(format, operands->weights);
  const int all_octets = octets_in(format->depth);
  float4 sums[kFewRows] = {0};
  for (int first_octet = 0; first_octet < all_octets; first_octet += STAGED_QUADS / 2 / rows) {
    const int octets = min(all_octets - first_octet, STAGED_QUADS / 2 / rows);
    stage_rows(format, product, operands, rounded_block, rows, first_row, first_octet, octets, staged);
    barrier(CLK_LOCAL_MEM_FENCE);
    int octet = item & lanes - 1;
    // Several loads at once, since a lane would otherwise wait for each in turn.
    for (; is_one_load && octet + 2 * lanes < octets; octet += 3 * lanes) {
      float8 widened[3];
      UNROLLED(n, 3) {
        widened[n] = regular_octet(format, weights, first_octet + octet + n * lanes);
      }
      UNROLLED(n, 3) {
        add_staged_octet(rows, staged, octet + n * lanes, widened[n], sums);
      }
    }
    for (; octet < octets; octet += lanes) {
      add_staged_octet(rows, staged, octet, octet_at(format, weights, first_octet + octet, is_one_load), sums);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  UNROLLED_TO(row, rows, kFewRows) {
    totals[row * kCompressedItems + item] = total_of(sums[row]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int output = item; output < rows * columns; output += kCompressedItems) {
    float total = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      total += totals[(output << lane_bits) + lane];
    }
    finish(format, product, operands, (float4)total, first_row + output / columns, first_column + output % columns, 1);
  }
}

#define ROWS_KERNEL(name, rows)                                                                                 \
  GROUP_KERNEL(kCompressedItems)                                                                                \
  void name(PRODUCT_ARGUMENTS, Divisor rounded_block, Divisor groups_across, int lane_bits) {                   \
    local float4 staged[STAGED_QUADS];                                                                          \
    local float totals[rows * kCompressedItems];                                                                \
    const Operands operands = OPERANDS;                                                                         \
    multiply_rows(&format, &product, &operands, rounded_block, groups_across, lane_bits, rows, staged, totals); \
  }

ROWS_KERNEL(multiply_row, 1)
ROWS_KERNEL(multiply_few_rows, kFewRows)

// Many rows. A step is two octets of each row and column, so a work item fetches one of each.

INLINE float8 input_octet(global const float* row, int depth, int octet) {
  const int at = 8 * octet;
  return (float8)(quad_at(row + at, depth - at), quad_at(row + at + 4, depth - at - 4));
}

/// Transposed, so that four rows or columns at one depth are a quad.
INLINE void stage_octet(float8 values, local float4* tile) {
  local float* to = (local float*)tile + get_local_id(0) % 2 * 8 * kCompressedTile + get_local_id(0) / 2;
  UNROLLED(n, 8) {
    to[n * kCompressedTile] = values.s0;
    values = values.s12345670;
  }
}

/// Adds the products of the octets from `first` up to `end`. A work item with no row only helps to stage them.
INLINE void add_tile_products(const Compression* format, global const float* own_input, WeightRow own_weights,
                              bool is_one_load, int first, int end, bool has_rows, local float4* inputs,
                              local float4* widened, float4 sums[8]) {
  const int item = get_local_id(0);
  const int column_quad = item % (kCompressedTile / 4);
  const int row_octet = item / (kCompressedTile / 4);
  float8 next_input = 0;
  float8 next_weights = 0;
  if (first + item % 2 < end) {
    next_input = input_octet(own_input, format->depth, first + item % 2);
    next_weights = octet_at(format, own_weights, first + item % 2, is_one_load);
  }
  for (int step = first; step < end; step += 2) {
    stage_octet(next_input, inputs);
    stage_octet(next_weights, widened);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int next = step + 2 + item % 2;  // Fetched now, to overlap with the products.
    next_input = input_octet(own_input, min(format->depth, 8 * end), next);
    next_weights = next < end ? octet_at(format, own_weights, next, is_one_load) : 0;
    if (has_rows) {
      UNROLLED(depth, kCompressedStep) {
        const float4 weights = widened[depth * kCompressedTile / 4 + column_quad];
        local const float4* rows = inputs + depth * kCompressedTile / 4 + 2 * row_octet;
        float8 x = (float8)(rows[0], rows[1]);
        UNROLLED(row, 8) {
          sums[row] = fast_fma((float4)x.s0, weights, sums[row]);
          x = x.s12345670;
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

/// Returns whether this work item then has totals in `sums`. `partials` and `arrivals` are the tile's own.
INLINE bool reduce_tile_splits(const Tiling* tiling, int split, bool has_rows, global float4* partials,
                               global uint* arrivals, local float4* spare, float4 sums[8]) {
  partials += get_local_id(0);
  if (has_rows && (tiling->phases & kComputeSplits) != 0) {
    UNROLLED(row, 8) {
      partials[(8 * split + row) * kCompressedItems] = sums[row];
      sums[row] = 0;
    }
  }
  const bool reduces = adds_up_splits(tiling, arrivals, (local Vec128*)spare) && has_rows;
#pragma unroll 2
  for (int other = 0; other < (reduces ? tiling->splits.value : 0); ++other) {
    UNROLLED(row, 8) {
      sums[row] += partials[(8 * other + row) * kCompressedItems];
    }
  }
  return reduces;
}

GROUP_KERNEL(kCompressedItems)
void multiply_tile(TENSORS(9, (y, x, weights, scales, zero_points, bias, residual, partials, arrivals)),
                   Compression format, CompressedProduct product, Tiling tiling) {
  local float4 inputs[kCompressedStep * kCompressedTile / 4];
  local float4 widened[kCompressedStep * kCompressedTile / 4];
  const Operands operands = OPERANDS;
  const bool computes = (tiling.phases & kComputeSplits) != 0;
  int tile = get_group_id(0);
  const int split = computes ? divmod(&tile, tiling.splits) : 0;
  int tile_row = tile;
  const int first_column = kCompressedTile * divmod(&tile_row, tiling.tiles_n);
  const int first_row = kCompressedTile * tile_row;
  const int item = get_local_id(0);
  const int own_row = first_row + item / (kCompressedTile / 4) * 8;
  const bool has_rows = own_row < product.rows;
  const int first = split * tiling.split_depth / 8;
  const int end = computes ? min(first + tiling.split_depth / 8, octets_in(format.depth)) : first;

  float4 sums[8] = {0};
  add_tile_products(&format, input_row(&product, &operands, first_row + item / 2),
                    weight_row(&format, operands.weights, first_column + item / 2),
                    is_regular(&format, operands.weights), first, end, has_rows, inputs, widened, sums);
  global float4* partials = (global float4*)DATA(partials) + tile * tiling.splits.value * 8 * kCompressedItems;
  if (tiling.splits.value == 1 ||
      reduce_tile_splits(&tiling, split, has_rows, partials, (global uint*)DATA(arrivals) + tile, inputs, sums)) {
    UNROLLED(row, 8) {
      finish(&format, &product, &operands, sums[row], own_row + row, first_column + item % (kCompressedTile / 4) * 4,
             4);
    }
  }
}

// Without local memory.

kernel void multiply_row_alone(PRODUCT_ARGUMENTS, int items) {
  THIS_ITEM(column);
  const Operands operands = OPERANDS;
  const WeightRow weights = weight_row(&format, operands.weights, column);
  const bool is_one_load = is_regular(&format, operands.weights);
  float4 sums = 0;
  for (int octet = 0; octet < octets_in(format.depth); ++octet) {
    sums = add_products(input_octet(operands.x, format.depth, octet), octet_at(&format, weights, octet, is_one_load),
                        sums);
  }
  finish(&format, &product, &operands, (float4)total_of(sums), 0, column, 1);
}

kernel void multiply_block_alone(PRODUCT_ARGUMENTS, Divisor blocks_across, int items) {
  THIS_ITEM(item);
  const Operands operands = OPERANDS;
  int block = item;
  const int first_column = 4 * divmod(&block, blocks_across);
  const int first_row = kFewRows * block;
  const bool is_one_load = is_regular(&format, operands.weights);
  float4 sums[kFewRows] = {0};
  for (int octet = 0; octet < octets_in(format.depth); ++octet) {
    float8 weights[4];
    UNROLLED(n, 4) {
      weights[n] = octet_at(&format, weight_row(&format, operands.weights, first_column + n), octet, is_one_load);
    }
    UNROLLED(row, kFewRows) {
      const float8 x = input_octet(input_row(&product, &operands, first_row + row), format.depth, octet);
      sums[row] += (float4)(total_of(add_products(x, weights[0], 0)), total_of(add_products(x, weights[1], 0)),
                            total_of(add_products(x, weights[2], 0)), total_of(add_products(x, weights[3], 0)));
    }
  }
  UNROLLED(row, kFewRows) {
    finish(&format, &product, &operands, sums[row], first_row + row, first_column, 4);
  }
}
