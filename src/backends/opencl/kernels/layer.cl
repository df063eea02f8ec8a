// What the GEMM and convolution kernels share: their arguments, their weights, and their epilogue, which adds the bias
// and the residual and applies the activation, or requantizes.
//
// Packed integer weights have their zero points subtracted, and so a type twice as wide, unless BYTE_WEIGHTS is
// defined.

#include "functions.cl"
#include "numbers.cl"
#include "window.cl"

#if defined(FLOATS) || defined(BYTE_WEIGHTS)
#define Weight Stored
#elif defined(BYTES)
#define Weight short
#else
#define Weight int
#endif

// `read_weights4` needs four aligned weights.
#if defined(FLOAT16)
#define read_weights4(from) read4(from, 0)
#define read_weights8(from) vload_half8(0, from)
#else
#define read_weights4(from) to_sum4(*(global const PASTE(Weight, 4)*)(from))
#define read_weights8(from) to_sum8(vload8(0, from))
#endif

INLINE Sum4 load_weights(global const Weight* from, int count) {
#ifdef FLOATS
  return load(from, 1, count, (Coding){0});
#else
  if (count >= 4 && is_aligned(from, 4 * sizeof(Weight))) {
    return read_weights4(from);
  }
  return (Sum4)(from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, count > 3 ? from[3] : 0);
#endif
}

/// `batch` indexes the matrices of a MatMul, or the groups of a convolution. Its operands are the first four fields of
/// `Matrices`.
#define LAYER_ARGUMENTS Layer layer, SlidingWindow window, Indexer batch
#define LAYER_TENSORS y, x, weights, bias, residual, multipliers

/// The tensors of one GEMM of the batch.
typedef struct {
  global const Stored* x;
  global const Weight* weights;
  int first_row;      // Of the output.
  int first_channel;  // Likewise.
  global void* y;
  global const void* bias;
  global const Stored* residual;
  global const Multiplier* multipliers;  // One for each channel, or null to keep int32 sums.
} Matrices;

#define MATRICES(matrices, index)                                                     \
  const Place matrices##_place = (index) != 0 ? locate(&batch, index) : (Place){{0}}; \
  const Matrices matrices = {(global Stored*)DATA(x) + matrices##_place.at[0],        \
                             (global Weight*)DATA(weights) + matrices##_place.at[1],  \
                             matrices##_place.at[2],                                  \
                             matrices##_place.at[3],                                  \
                             DATA(y),                                                 \
                             OPTIONAL_DATA(bias),                                     \
                             OPTIONAL_DATA(residual),                                 \
                             OPTIONAL_DATA(multipliers)}

/// Applies the epilogue to four consecutive sums of one row, and stores those that lie within the output.
INLINE void apply_epilogue(const Layer* layer, const Matrices* matrices, Sum4 sums, int row, int column) {
  const int count = layer->columns - column;
  if (row >= layer->rows || count <= 0) {
    return;
  }
  row += matrices->first_row;
  const int channel = matrices->first_channel + column;
  const int at = row * layer->y_stride + channel;
#ifdef FLOATS
  if (matrices->bias != 0) {
    sums += load_weights((global const Stored*)matrices->bias + channel, count);
  }
  const float4 residual = matrices->residual != 0
                              ? load_weights(matrices->residual + row * layer->residual_stride + channel, count)
                              : -0.0f;
  sums = apply(layer->activation, layer->residual_last ? sums : sums + residual);
  store(layer->residual_last ? sums + residual : sums, (global Stored*)matrices->y + at, 1, count);
#else
#pragma unroll 1
  for (int lane = 0; lane < min(count, 4); ++lane, sums = sums.yzwx) {
    const Sum sum = (ulong)sums.x + (matrices->bias != 0 ? ((global const Sum*)matrices->bias)[channel + lane] : 0);
    if (matrices->multipliers != 0) {
      ((global Stored*)matrices->y)[at + lane] = requantize(sum, matrices->multipliers[channel + lane], layer->range);
    } else {
      ((global int*)matrices->y)[at + lane] = sum;
    }
  }
#endif
}
