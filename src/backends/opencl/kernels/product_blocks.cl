// The `blocks` method: a register-blocked GEMM or implicit-GEMM convolution, for devices with no local memory of their
// own, such as Mali and CPUs. Each work item accumulates 4 x 8 outputs in registers, tap by tap, and there are no
// barriers.
//
// Each variant defines `add_tap`, which adds the input channels of one tap to the block. `starts` has the offset of
// each row's input pixel, and is negative for padding.

#include "direct_convolution.cl"

#if defined(BYTE_WEIGHTS)

#define ONES 0x01010101

typedef struct {
  uint rows[kBlockRows];
  uint columns[kBlockColumns];
} OperandSums;

/// `dot_blocks`: dot products of unsigned bytes. Weights are [N, K], and the channels are a multiple of four. The zero
/// points are subtracted at the end, by way of the row and column sums.
INLINE void add_tap(const Layer* layer, const Matrices* matrices, const int starts[kBlockRows], int column, int depth,
                    OperandSums* operand_sums, Sum8 sums[kBlockRows]) {
  for (int k = 0; k < layer->channels.value; k += 4) {
    uint b[kBlockColumns];
    UNROLLED(j, kBlockColumns) {
      b[j] = *(global const uint*)(matrices->weights + min(column + j, layer->columns - 1) * layer->weight_stride +
                                   depth + k);
      operand_sums->columns[j] = dot4_u8(ONES, b[j], operand_sums->columns[j]);
    }
    UNROLLED(i, kBlockRows) {
      const uint a = starts[i] >= 0 ? as_uint(vload4(0, matrices->x + starts[i] + k)) ^ (uint)layer->coding.flip * ONES
                                    : (uint)layer->coding.offset * ONES;
      operand_sums->rows[i] = dot4_u8(a, ONES, operand_sums->rows[i]);
      const uint8 old = as_uint8(sums[i]);
      sums[i] = as_int8((uint8)(dot4_u8(a, b[0], old.s0), dot4_u8(a, b[1], old.s1), dot4_u8(a, b[2], old.s2),
                                dot4_u8(a, b[3], old.s3), dot4_u8(a, b[4], old.s4), dot4_u8(a, b[5], old.s5),
                                dot4_u8(a, b[6], old.s6), dot4_u8(a, b[7], old.s7)));
    }
  }
}

/// Turns the sums of a * b into those of (a - a's zero point) * (b - b's). `zero_points` has b's for each output
/// channel, and is padded by a block.
INLINE void subtract_zero_points(const Layer* layer, global const uint* zero_points, const OperandSums* operand_sums,
                                 Sum8 sums[kBlockRows]) {
  const uint offset = layer->coding.offset;
  UNROLLED(i, kBlockRows) {
    sums[i] = as_int8(as_uint8(sums[i]) - offset * vload8(0, operand_sums->columns) -
                      vload8(0, zero_points) * (operand_sums->rows[i] - offset * layer->depth));
  }
}

#elif defined(HALF_PRODUCTS)

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#ifdef NVIDIA_PTX
typedef half Half8
    __attribute__((ext_vector_type(8)));  // Its compiler has the arithmetic, but not the extension's names.
#else
typedef half8 Half8;
#endif

// Half arithmetic is twice as fast, but a sum of more terms than this would lose too much.
#define MAX_HALF_TERMS 16

typedef int OperandSums;

/// Weights are [K, N].
INLINE void add_tap(const Layer* layer, const Matrices* matrices, const int starts[kBlockRows], int column, int depth,
                    OperandSums* operand_sums, Sum8 sums[kBlockRows]) {
#pragma OPENCL FP_CONTRACT ON
  const int last = layer->columns - 1 - column;
  for (int first = 0; first < layer->channels.value; first += MAX_HALF_TERMS) {
    Half8 parts[kBlockRows];
    UNROLLED(i, kBlockRows) {
      parts[i] = (Half8)(half)0;
    }
    for (int k = first; k < min(first + MAX_HALF_TERMS, layer->channels.value); ++k) {
      global const half* w = matrices->weights + (depth + k) * layer->weight_stride + column;
      const Half8 b = last >= kBlockColumns - 1 ? (Half8)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7])
                                                : (Half8)(w[0], w[min(1, last)], w[min(2, last)], w[min(3, last)],
                                                          w[min(4, last)], w[min(5, last)], w[min(6, last)], w[0]);
      UNROLLED(i, kBlockRows) {
        parts[i] += (Half8)(starts[i] >= 0 ? matrices->x[starts[i] + k] : (half)0) * b;
      }
    }
    UNROLLED(i, kBlockRows) {
      const Half8 part = parts[i];
      sums[i] += (float8)((float)part.s0, (float)part.s1, (float)part.s2, (float)part.s3, (float)part.s4,
                          (float)part.s5, (float)part.s6, (float)part.s7);
    }
  }
}

#else

typedef int OperandSums;

/// Weights are [K, N].
INLINE void add_tap(const Layer* layer, const Matrices* matrices, const int starts[kBlockRows], int column, int depth,
                    OperandSums* operand_sums, Sum8 sums[kBlockRows]) {
  const int columns = layer->columns - column;
  global const Weight* weights = matrices->weights + depth * layer->weight_stride + column;
  for (int k = 0; k < layer->channels.value; ++k, weights += layer->weight_stride) {
    const Sum8 b = columns >= kBlockColumns ? read_weights8(weights)
                                            : (Sum8)(load_weights(weights, columns),
                                                     columns > 4 ? load_weights(weights + 4, columns - 4) : 0);
    UNROLLED(i, kBlockRows) {
      const Sum a = starts[i] >= 0 ? read1(matrices->x + starts[i] + k, layer->coding) : 0;
      sums[i] = multiply_add((Sum8)a, b, sums[i]);
    }
  }
}

#endif

kernel void multiply_blocks(TENSORS(7, (LAYER_TENSORS, zero_points)), LAYER_ARGUMENTS, Divisor blocks_across,
                            Divisor blocks_down, int items) {
  THIS_ITEM(item);
  int rest = item;
  const int column = kBlockColumns * divmod(&rest, blocks_across);
  const int row = kBlockRows * divmod(&rest, blocks_down);
  MATRICES(matrices, rest);

  Corner corners[kBlockRows];
  Sum8 sums[kBlockRows];
  OperandSums operand_sums = {0};
  UNROLLED(i, kBlockRows) {
    corners[i] = corner_of(&window, min(row + i, layer.rows - 1));
    sums[i] = 0;
  }
  for (int tap = 0; tap * layer.channels.value < layer.depth; ++tap) {
    int starts[kBlockRows];
    UNROLLED(i, kBlockRows) {
      starts[i] =
          layer.x_stride * (layer.is_pointwise ? min(row + i, layer.rows - 1) : tap_pixel(&window, corners[i], tap));
    }
    add_tap(&layer, &matrices, starts, column, tap * layer.channels.value, &operand_sums, sums);
  }
#ifdef BYTE_WEIGHTS
  subtract_zero_points(&layer, (global const uint*)DATA(zero_points) + matrices.first_channel + column, &operand_sums,
                       sums);
#endif
#pragma unroll 1
  for (int i = 0; i < 2 * kBlockRows; ++i) {
    const Sum8 pair = i < 2 ? sums[0] : i < 4 ? sums[1] : i < 6 ? sums[2] : sums[3];
    const int quad_row = row + i / 2;
    const int quad_column = column + i % 2 * 4;
    const Sum4 quad = redo_transposed_nans(&layer, &window, &matrices, /*is_nk=*/false, i % 2 == 0 ? pair.lo : pair.hi,
                                           quad_row, quad_column);
    apply_epilogue(&layer, &matrices, quad, quad_row, quad_column);
  }
}
