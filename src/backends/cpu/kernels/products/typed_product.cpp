// Matrix products of float64, int32 and int64. They are rare, so there is one small tile and no packing in advance: a
// piece of a panel is copied to the stack, where all the rows meet it.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// 4 x 2 sums leave any set enough registers. The piece of a panel takes at most 16 KiB.
constexpr int kHeight = 4;
constexpr int kVectors = 2;
constexpr int64_t kPieceDepth = 128;

template <typename T>
struct Piece {
  static constexpr int64_t kWidth = kVectors * sizeof(Vec) / sizeof(T);
  using Lanes = VectorOf<T, kWidth / kVectors>;

  void copy(const TypedProductArgs& args) {
    const T* b = static_cast<const T*>(args.b) + first * args.b_depth_stride + column * args.b_column_stride;
    for (int64_t k = 0; k < depth; ++k, b += args.b_depth_stride) {
      T values[kWidth] = {};
      for (int64_t at = 0; at < columns; ++at) {
        values[at] = b[at * args.b_column_stride];
      }
      __builtin_memcpy(weights[k], values, sizeof(values));
    }
  }

  /// A tile that has too few rows repeats its last.
  void multiply(const TypedProductArgs& args, int64_t first_row) const {
    const int64_t rows = smaller(args.rows - first_row, kHeight);
    const T* a[kHeight];
    Lanes sums[kHeight][kVectors];
    TERCEL_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      a[row] = static_cast<const T*>(args.a) + (first_row + smaller(row, rows - 1)) * args.depth + first;
      sums[row][0] = sums[row][1] = Lanes{};
    }
    for (int64_t k = 0; k < depth; ++k) {
      TERCEL_UNROLL
      for (int row = 0; row < kHeight; ++row) {
        sums[row][0] += a[row][k] * weights[k][0];
        sums[row][1] += a[row][k] * weights[k][1];
      }
    }
    Lanes totals[kHeight][kVectors];
    TERCEL_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      totals[row][0] = sums[row][0];
      totals[row][1] = sums[row][1];
    }
    for (int64_t row = 0; row < rows; ++row) {
      add_to(static_cast<T*>(args.output.data) + (first_row + row) * args.output.stride + column, totals[row]);
    }
  }

  void add_to(T* output, const Lanes (&totals)[kVectors]) const {
    const auto add = [&](uint64_t bytes) {
      Lanes earlier[kVectors] = {};
      if (first > 0) {
        __builtin_memcpy(earlier, output, bytes);
      }
      const Lanes all[]{earlier[0] + totals[0], earlier[1] + totals[1]};
      __builtin_memcpy(output, all, bytes);
    };
    columns == kWidth ? add(sizeof(totals)) : add(columns * sizeof(T));
  }

  Lanes weights[kPieceDepth][kVectors];
  int64_t first;
  int64_t depth;
  int64_t column;
  int64_t columns;
};

template <typename T>
[[gnu::flatten]] void multiply(const TypedProductArgs& args) {
  Piece<T> piece;
  for (piece.column = 0; piece.column < args.columns; piece.column += Piece<T>::kWidth) {
    piece.columns = smaller(args.columns - piece.column, Piece<T>::kWidth);
    for (piece.first = 0; piece.first == 0 || piece.first < args.depth; piece.first += kPieceDepth) {
      piece.depth = smaller(args.depth - piece.first, kPieceDepth);
      piece.copy(args);
      for (int64_t row = 0; row < args.rows; row += kHeight) {
        piece.multiply(args, row);
      }
    }
  }
}

}  // namespace

constinit const TypedProductKernels kTypedProducts{multiply<double>, multiply<uint32_t>, multiply<uint64_t>};

}  // namespace tercel::cpu::TERCEL_SET
