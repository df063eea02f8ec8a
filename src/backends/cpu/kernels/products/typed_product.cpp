// Matrix products of float64, int32 and int64. They are rare, so there is one small tile and no packing in advance: a
// piece of a panel is copied to the stack, where all the rows meet it. Narrow products of float32 are here too.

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

/// All of b stays in registers, and a row of the output is one short vector.
template <int Depth>
void multiply_narrow_rows(const TypedProductArgs& args) {
  using Row = VectorOf<float, kNarrowProductSide>;
  const auto [rows, columns, depth, left, right, b_depth_stride, b_column_stride, output] = args;
  Row b[Depth];
  TERCEL_UNROLL
  for (int k = 0; k < Depth; ++k) {
    const auto at = [&args, k](int64_t column) {
      return static_cast<const float*>(
          args.b)[k * args.b_depth_stride + smaller(column, args.columns - 1) * args.b_column_stride];
    };
    b[k] = Row{at(0), at(1), at(2), at(3)};
  }
  const auto* a = static_cast<const float*>(left);
  auto* to = static_cast<float*>(output.data);
  // In a dense output a whole vector runs over into the next rows, whose own stores then correct it.
  const int64_t overrunning_rows = output.stride == columns ? rows - (kNarrowProductSide - 1) / columns : 0;
  for (int64_t row = 0; row < rows; ++row, a += Depth, to += output.stride) {
    Row sum = a[0] * b[0];
    TERCEL_UNROLL
    for (int k = 1; k < Depth; ++k) {
      sum += a[k] * b[k];
    }
    if (row < overrunning_rows) {
      __builtin_memcpy(to, &sum, sizeof(sum));
    } else {
      const Row last = sum;
      copy_few<sizeof(Row)>(to, &last, static_cast<int>(columns * sizeof(float)));
    }
  }
}

template <int Depth = kNarrowProductSide>
[[gnu::flatten]] void multiply_narrow(const TypedProductArgs& args) {
  if constexpr (Depth > 1) {
    if (args.depth < Depth) {
      return multiply_narrow<Depth - 1>(args);
    }
  }
  multiply_narrow_rows<Depth>(args);
}

}  // namespace

constinit const TypedProductKernels kTypedProducts{multiply<double>, multiply<uint32_t>, multiply<uint64_t>,
                                                   multiply_narrow<>};

}  // namespace tercel::cpu::TERCEL_SET
