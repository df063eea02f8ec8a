// Transposes a matrix of four-byte elements, in 4 x 4 blocks that are shuffled in registers. Two or three channels, as
// in an RGB image that goes between planar (CHW) and interleaved (HWC) layout, have paths of their own.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// A transpose is bound by memory, so 128-bit vectors, which every instruction set has, are enough.
constexpr int kSide = 4;
using Quad = float __attribute__((vector_size(kSide * sizeof(float))));

// Cache blocking: 16 output rows use up one cache line of each input row before the next line is begun.
constexpr int64_t kBlockedRows = 16;

Quad low_pairs(Quad a, Quad b) {
  return __builtin_shufflevector(a, b, 0, 4, 1, 5);
}

Quad high_pairs(Quad a, Quad b) {
  return __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

/// Reads four elements of each of `Loads` rows, and writes four of each of `Stores` rows.
template <int Loads, int Stores>
void transpose_block(const float* input, int64_t input_stride, float* output, int64_t output_stride) {
  Quad in[kSide] = {};
  TERCEL_UNROLL
  for (int row = 0; row < Loads; ++row) {
    __builtin_memcpy(&in[row], input + row * input_stride, sizeof(Quad));
  }
  const Quad half[kSide] = {low_pairs(in[0], in[2]), low_pairs(in[1], in[3]), high_pairs(in[0], in[2]),
                            high_pairs(in[1], in[3])};
  const Quad out[kSide] = {low_pairs(half[0], half[1]), high_pairs(half[0], half[1]), low_pairs(half[2], half[3]),
                           high_pairs(half[2], half[3])};
  TERCEL_UNROLL
  for (int row = 0; row < Stores; ++row) {
    __builtin_memcpy(output + row * output_stride, &out[row], sizeof(Quad));
  }
}

void transpose_elements(int64_t rows, int64_t columns, Rows<const float> input, Rows<float> output) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      __builtin_memcpy(row_of(output, row) + column, row_of(input, column) + row, sizeof(float));
    }
  }
}

/// Interleaves two planes, as a channel shuffle does. The last block overlaps the one before, in place of a remainder.
void interleave_two(int64_t pixels, Rows<const float> input, float* output) {
  for (int64_t next = 0; next < pixels; next += kSide) {
    const int64_t pixel = smaller(next, pixels - kSide);
    Quad in[2];
    __builtin_memcpy(&in[0], input.data + pixel, sizeof(Quad));
    __builtin_memcpy(&in[1], row_of(input, 1) + pixel, sizeof(Quad));
    const Quad out[2] = {low_pairs(in[0], in[1]), high_pairs(in[0], in[1])};
    __builtin_memcpy(output + 2 * pixel, &out[0], sizeof(Quad));
    __builtin_memcpy(output + 2 * pixel + kSide, &out[1], sizeof(Quad));
  }
}

/// Interleaves three planes. Each store of four floats runs over into the next pixel, whose own store then corrects
/// it, so the last pixels are copied one by one.
void interleave_three(int64_t pixels, Rows<const float> input, Rows<float> output) {
  int64_t pixel = 0;
  for (; pixel + kSide < pixels; pixel += kSide) {
    transpose_block<3, kSide>(input.data + pixel, input.stride, output.data + pixel * 3, 3);
  }
  transpose_elements(pixels - pixel, 3, from(input, 0, pixel), from(output, pixel, 0));
}

/// Splits pixels of 2 or 3 channels into planes. Here it is the loads that run over into the next pixel.
template <int Channels>
void deinterleave(int64_t pixels, Rows<const float> input, Rows<float> output) {
  int64_t pixel = 0;
  for (; pixel + kSide < pixels; pixel += kSide) {
    transpose_block<kSide, Channels>(input.data + pixel * Channels, Channels, output.data + pixel, output.stride);
  }
  transpose_elements(Channels, pixels - pixel, from(input, pixel, 0), from(output, 0, pixel));
}

}  // namespace

[[gnu::flatten]] void transpose(int64_t rows, int64_t columns, Rows<const float> input, Rows<float> output) {
  if ((columns == 2 || columns == 3) && output.stride == columns && rows >= kSide) {
    return columns == 2 ? interleave_two(rows, input, output.data) : interleave_three(rows, input, output);
  }
  if ((rows == 2 || rows == 3) && input.stride == rows) {
    return rows == 2 ? deinterleave<2>(columns, input, output) : deinterleave<3>(columns, input, output);
  }

  const int64_t whole_rows = rows / kSide * kSide;
  const int64_t whole_columns = columns / kSide * kSide;
  for (int64_t first_row = 0; first_row < whole_rows; first_row += kBlockedRows) {
    const int64_t end_row = smaller(first_row + kBlockedRows, whole_rows);
    for (int64_t column = 0; column < whole_columns; column += kSide) {
      for (int64_t row = first_row; row < end_row; row += kSide) {
        transpose_block<kSide, kSide>(row_of(input, column) + row, input.stride, row_of(output, row) + column,
                                      output.stride);
      }
    }
  }
  if (whole_columns < columns) {
    transpose_elements(whole_rows, columns - whole_columns, from(input, whole_columns, 0),
                       from(output, 0, whole_columns));
  }
  if (whole_rows < rows) {
    transpose_elements(rows - whole_rows, columns, from(input, 0, whole_rows), from(output, whole_rows, 0));
  }
}

}  // namespace tercel::cpu::TERCEL_SET
