#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// A riffle (a perfect shuffle; zip on Arm, punpck on x86) interleaves the two halves of a list: abcd efgh becomes
// aebf cgdh. If the list is a row-major matrix of 2^n columns, n inverse riffles transpose it, and if it has 2^n rows,
// n riffles do. So a 16 x 16 block takes four.

constexpr int kSide = 16;
using Bytes = uint8_t __attribute__((vector_size(kSide)));

template <int Count>
struct ByteList {
  Bytes vectors[Count];
};

template <int Count>
ByteList<Count> riffle(const ByteList<Count>& list) {
  ByteList<Count> result;
  TERCEL_UNROLL
  for (int i = 0; i < Count / 2; ++i) {
    const Bytes a = list.vectors[i];
    const Bytes b = list.vectors[Count / 2 + i];
    result.vectors[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    result.vectors[2 * i + 1] =
        __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }
  return result;
}

template <int Count>
ByteList<Count> unriffle(const ByteList<Count>& list) {
  ByteList<Count> result;
  TERCEL_UNROLL
  for (int i = 0; i < Count / 2; ++i) {
    const Bytes a = list.vectors[2 * i];
    const Bytes b = list.vectors[2 * i + 1];
    result.vectors[i] = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    result.vectors[Count / 2 + i] =
        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  }
  return result;
}

/// Loads vector `i` from `source(i)`, shuffles the whole list `Rounds` times, and stores vector `i` at `target(i)`.
template <int Count, int Rounds, ByteList<Count> Shuffle(const ByteList<Count>&), typename Source, typename Target>
void move_block(Source source, Target target) {
  ByteList<Count> list;
  TERCEL_UNROLL
  for (int i = 0; i < Count; ++i) {
    __builtin_memcpy(&list.vectors[i], source(i), kSide);
  }
  TERCEL_UNROLL
  for (int round = 0; round < Rounds; ++round) {
    list = Shuffle(list);
  }
  TERCEL_UNROLL
  for (int i = 0; i < Count; ++i) {
    __builtin_memcpy(target(i), &list.vectors[i], kSide);
  }
}

/// Calls `visit(start)` for blocks of `size` that cover `count`. The last overlaps the one before.
template <typename Visit>
void for_each_block(int64_t count, int64_t size, Visit visit) {
  for (int64_t start = 0; start < count; start += size) {
    visit(smaller(start, count - size));
  }
}

// Interleaved pixels of a few channels go 2^5 at a time, so that any channel count fills an even number of vectors.
constexpr int kPixelRounds = 5;
constexpr int64_t kPixels = 2 * kSide;

/// Converts between planes and interleaved pixels of `Channels`. Returns false, having done nothing, for other shapes.
template <int Channels>
bool transpose_pixels(int64_t rows, int64_t columns, Rows<const uint8_t> input, Rows<uint8_t> output) {
  const auto planes = [](auto tensor, int64_t pixel) {
    return [=](int i) { return row_of(tensor, i / 2) + pixel + i % 2 * kSide; };
  };
  const auto pixels = [](auto tensor, int64_t pixel) {
    return [=](int i) { return tensor.data + pixel * Channels + i * kSide; };
  };
  if (columns == Channels && output.stride == Channels && rows >= kPixels) {
    for_each_block(rows, kPixels, [&](int64_t at) {
      move_block<2 * Channels, kPixelRounds, unriffle>(planes(input, at), pixels(output, at));
    });
    return true;
  }
  if (rows == Channels && input.stride == Channels && columns >= kPixels) {
    for_each_block(columns, kPixels, [&](int64_t at) {
      move_block<2 * Channels, kPixelRounds, riffle>(pixels(input, at), planes(output, at));
    });
    return true;
  }
  return false;
}

}  // namespace

[[gnu::flatten]] void transpose_bytes(int64_t rows, int64_t columns, Rows<const uint8_t> input, Rows<uint8_t> output) {
  if (rows >= kSide && columns >= kSide) {
    for_each_block(columns, kSide, [&](int64_t column) {
      for_each_block(rows, kSide, [&](int64_t row) {
        move_block<kSide, 4, riffle>([&](int i) { return row_of(input, column + i) + row; },
                                     [&](int i) { return row_of(output, row + i) + column; });
      });
    });
  } else if (!transpose_pixels<2>(rows, columns, input, output) && !transpose_pixels<3>(rows, columns, input, output) &&
             !transpose_pixels<4>(rows, columns, input, output)) {
    // The longer side is the inner loop.
    const bool tall = rows > columns;
    const int64_t input_step = tall ? 1 : input.stride;
    const int64_t output_step = tall ? output.stride : 1;
    for (int64_t line = 0; line < smaller(rows, columns); ++line) {
      const uint8_t* source = tall ? row_of(input, line) : input.data + line;
      uint8_t* target = tall ? output.data + line : row_of(output, line);
      for (int64_t at = 0; at < (tall ? rows : columns); ++at) {
        target[at * output_step] = source[at * input_step];
      }
    }
  }
}

}  // namespace tercel::cpu::TERCEL_SET
