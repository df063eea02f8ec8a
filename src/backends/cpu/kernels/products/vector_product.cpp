// With one vector, each value of the matrix is used once, so packing it would cost more than the product.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// Independent sums, to hide the latency of multiplying.
constexpr int kChains = 4;

template <int Height>
void dot_some_rows(const VectorProductArgs& args, int64_t first) {
  Vec sums[Height] = {};
  for_each_vector(args.depth, [&](int64_t at, auto lanes) {
    const Vec factors = load(args.vector + at, lanes);
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      sums[row] = fma(factors, load(row_of(args.matrix, first + row) + at, lanes), sums[row]);
    }
  });
  TERCEL_UNROLL
  for (int row = 0; row < Height; ++row) {
    args.output[first + row] = across_lanes(sums[row], [](Vec a, Vec b) { return a + b; })[0];
  }
}

template <int Vectors, typename Lanes>
void weigh_some_columns(const VectorProductArgs& args, int64_t first, Lanes lanes) {
  Vec sums[Vectors] = {};
  for (int64_t row = 0; row < args.depth; ++row) {
    const float* values = row_of(args.matrix, row) + first;
    TERCEL_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[vector] = fma(splat(args.vector[row]), load(values + vector * kLanes, lanes), sums[vector]);
    }
  }
  TERCEL_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    store(args.output + first + vector * kLanes, sums[vector], lanes);
  }
}

}  // namespace

[[gnu::flatten]] void dot_rows(const VectorProductArgs& args) {
  int64_t row = 0;
  for (; row + kChains <= args.count; row += kChains) {
    dot_some_rows<kChains>(args, row);
  }
  for (; row < args.count; ++row) {
    dot_some_rows<1>(args, row);
  }
}

[[gnu::flatten]] void weigh_rows(const VectorProductArgs& args) {
  int64_t column = 0;
  for (; column + kChains * kLanes <= args.count; column += kChains * kLanes) {
    weigh_some_columns<kChains>(args, column, Whole{});
  }
  for_each_vector(args.count - column,
                  [&](int64_t at, auto lanes) { weigh_some_columns<1>(args, column + at, lanes); });
}

}  // namespace tercel::cpu::TERCEL_SET
