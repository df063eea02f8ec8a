// Transposes a matrix of four-byte elements, in square blocks that are shuffled in registers. Two or three channels, as
// in an RGB image that goes between planar (CHW) and interleaved (HWC) layout, have paths of their own.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// Every instruction set shuffles cheaply within 128 bits.
constexpr int kSide = 4;
using Quad = VectorOf<float, kSide>;

// The floats of a cache line. Planes often lie a multiple of 4 KiB apart, so their lines compete for one set of the
// cache, and each must be finished before the next is begun.
constexpr int kLineFloats = 16;

enum class Shuffle : uint8_t { LowPairs, HighPairs, LowBlocks, HighBlocks };

/// Where a lane comes from, of the `2 * side` in a and then b. Pairs interleave the halves of each quad (unpcklps,
/// zip1). Blocks of `length` lanes alternate between a and b.
constexpr int source_lane(Shuffle shuffle, int side, int length, int lane) {
  if (shuffle == Shuffle::LowPairs || shuffle == Shuffle::HighPairs) {
    return lane % 2 * side + lane / kSide * kSide + lane % kSide / 2 + (shuffle == Shuffle::HighPairs ? 2 : 0);
  }
  return ((lane & length) != 0 ? side - length : 0) + lane + (shuffle == Shuffle::HighBlocks ? length : 0);
}

template <Shuffle How, int Length = 0, int... Lanes, typename V>
V shuffled(V a, V b) {
  constexpr int kCount = sizeof(V) / sizeof(float);
  if constexpr (sizeof...(Lanes) == kCount) {
    return __builtin_shufflevector(a, b, source_lane(How, kCount, Length, Lanes)...);
  } else {
    return shuffled<How, Length, Lanes..., sizeof...(Lanes)>(a, b);
  }
}

template <typename V>
V low_pairs(V a, V b) {
  return shuffled<Shuffle::LowPairs>(a, b);
}

template <typename V>
V high_pairs(V a, V b) {
  return shuffled<Shuffle::HighPairs>(a, b);
}

/// Transposes a matrix of squares with a side of `Length`, and leaves the inside of each as it is.
template <int Length, int Side, typename V>
void exchange_squares(V (&rows)[Side]) {
  if constexpr (Length < Side) {
    TERCEL_UNROLL
    for (int row = 0; row < Side; ++row) {
      if ((row & Length) == 0) {
        const V upper = rows[row];
        rows[row] = shuffled<Shuffle::LowBlocks, Length>(upper, rows[row + Length]);
        rows[row + Length] = shuffled<Shuffle::HighBlocks, Length>(upper, rows[row + Length]);
      }
    }
    exchange_squares<2 * Length>(rows);
  }
}

/// Reads `Side` elements of each of `Loads` rows, and writes as many of each of `Stores` rows.
template <int Side, int Loads = Side, int Stores = Side>
void transpose_block(const float* input, int64_t input_stride, float* output, int64_t output_stride) {
  using V = VectorOf<float, Side>;
  V rows[Side];
  TERCEL_UNROLL
  for (int row = 0; row < Side; ++row, input += input_stride) {
    V loaded{};
    if (row < Loads) {
      __builtin_memcpy(&loaded, input, sizeof(V));
    }
    rows[row] = loaded;
  }
  TERCEL_UNROLL
  for (int row = 0; row < Side; row += kSide) {
    const V halves[kSide] = {low_pairs(rows[row], rows[row + 2]), low_pairs(rows[row + 1], rows[row + 3]),
                             high_pairs(rows[row], rows[row + 2]), high_pairs(rows[row + 1], rows[row + 3])};
    rows[row] = low_pairs(halves[0], halves[1]);
    rows[row + 1] = high_pairs(halves[0], halves[1]);
    rows[row + 2] = low_pairs(halves[2], halves[3]);
    rows[row + 3] = high_pairs(halves[2], halves[3]);
  }
  exchange_squares<kSide>(rows);
  TERCEL_UNROLL
  for (int row = 0; row < Stores; ++row, output += output_stride) {
    const V stored = rows[row];
    __builtin_memcpy(output, &stored, sizeof(V));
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
    transpose_block<kSide, 3>(input.data + pixel, input.stride, output.data + pixel * 3, 3);
  }
  transpose_elements(pixels - pixel, 3, from(input, 0, pixel), from(output, pixel, 0));
}

/// Splits pixels of a few channels into planes. Here it is the loads that run over into the next pixel, so the last one
/// is copied alone.
template <int Channels, int Side = kSide>
void deinterleave(int64_t pixels, Rows<const float> input, Rows<float> output) {
  const int64_t in_blocks = pixels > Side ? pixels - 1 : 0;
  for (int64_t next = 0; next < in_blocks; next += Side) {
    const int64_t pixel = smaller(next, in_blocks - Side);
    transpose_block<Side, Side, Channels>(input.data + pixel * Channels, Channels, output.data + pixel, output.stride);
  }
  transpose_elements(Channels, pixels - in_blocks, from(input, in_blocks, 0), from(output, 0, in_blocks));
}

/// In the widest blocks that fit. The last ones overlap those before, in place of a remainder.
template <int Side>
void transpose_in_blocks(int64_t rows, int64_t columns, Rows<const float> input, Rows<float> output) {
  if (rows < Side || columns < Side) {
    if constexpr (Side > kSide) {
      return transpose_in_blocks<Side / 2>(rows, columns, input, output);
    } else {
      return transpose_elements(rows, columns, input, output);
    }
  }
  for (int64_t top = 0; top < rows; top += kLineFloats) {
    for (int64_t left = 0; left < columns; left += kLineFloats) {
      for (int64_t next_row = top; next_row < smaller(top + kLineFloats, rows); next_row += Side) {
        for (int64_t next = left; next < smaller(left + kLineFloats, columns); next += Side) {
          const int64_t row = smaller(next_row, rows - Side);
          const int64_t column = smaller(next, columns - Side);
          transpose_block<Side>(row_of(input, column) + row, input.stride, row_of(output, row) + column, output.stride);
        }
      }
    }
  }
}

}  // namespace

[[gnu::flatten]] void transpose(int64_t rows, int64_t columns, Rows<const float> input, Rows<float> output) {
  if ((columns == 2 || columns == 3) && output.stride == columns && rows >= kSide) {
    return columns == 2 ? interleave_two(rows, input, output.data) : interleave_three(rows, input, output);
  }
  if ((rows == 2 || rows == 3) && input.stride == rows) {
    return rows == 2 ? deinterleave<2>(columns, input, output) : deinterleave<3>(columns, input, output);
  }
  if constexpr (kLanes >= 8) {
    if (rows == 6 && input.stride == rows && columns > 8) {  // The two phases of an RGB image, under a stride of 2.
      return deinterleave<6, 8>(columns, input, output);
    }
  }
  transpose_in_blocks<kLanes>(rows, columns, input, output);
}

}  // namespace tercel::cpu::TERCEL_SET
