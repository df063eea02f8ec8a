// The product of pairs of bfloat16 in matrix registers. It takes the place of gemm.cpp beside bfloat16.cpp.

#include "backends/cpu/kernels/products/amx_tiles.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using matrices::kStripRows;

// A strip's rows are gathered this deep at a time, which leaves them in the first-level cache.
constexpr int64_t kPassDepth = 192;

// With an odd number of cache lines each, rows fall into different sets.
constexpr int64_t kRowWords = kPassDepth | kLanes;

struct PairProduct {
  template <int Sums, int A, int B>
  static void multiply(Matrices& registers) {
    registers.multiply_bfloat16<Sums, A, B>();
  }
};

const int32_t* as_words(const float* pairs) {
  return reinterpret_cast<const int32_t*>(pairs);
}

void copy_floats(float* to, const float* from, int64_t count) {
  for_each_vector(count, [=](int64_t at, auto lanes) { store(to + at, load(from + at, lanes)); });
}

/// Joins the segments of some rows, from word `first` of each on. Zeros fill the last vector.
void gather(const GemmArgs<float>& args, int64_t first_row, int64_t rows, int64_t first, int64_t depth, float* to) {
  int64_t segment = first / args.depth;
  for (int64_t done = 0, k = first % args.depth; done < depth; ++segment, k = 0) {
    const int64_t count = smaller(args.depth - k, depth - done);
    const float* const* pixels = row_of(args.input.pixels, segment) + first_row;
    for (int64_t row = 0; row < rows; ++row) {
      copy_floats(to + row * kRowWords + done, pixels[row] + args.offset + k, count);
    }
    done += count;
  }
  for (int64_t row = 0; depth % kLanes != 0 && row < rows; ++row) {
    store(to + row * kRowWords + depth, Vec{});
  }
}

template <int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_panel(Matrices& registers, const GemmArgs<float>& args, int64_t column) {
  constexpr int kWidth = Vectors * kLanes;
  const int64_t columns = smaller(args.columns - column, kWidth);
  const int64_t depth = args.input.count * args.depth;
  const float* weights = args.weights + column * args.panel_depth;

  // What lies past the panel could be NaN, so its last words are filled out here.
  const int64_t whole = depth / kLanes * kLanes;
  alignas(Vec) float last_weights[kLanes * kWidth];
  for (int64_t at = 0; whole < depth && at < kLanes * kWidth; at += kLanes) {
    store(last_weights + at, whole * kWidth + at < depth * kWidth ? load(weights + whole * kWidth + at) : Vec{});
  }

  matrices::Strip<PairProduct, Vectors> strip(registers, args.rows, as_words(weights + depth * kWidth));
  const Rows<float> sums{reinterpret_cast<float*>(strip.sums()), kWidth};
  const Ending<float>& ending = args.ending;
  alignas(Vec) float gathered[kStripRows * kRowWords];
  for (int64_t first = 0; first < args.rows; first += kStripRows) {
    const int64_t rows = smaller(args.rows - first, kStripRows);
    for_each_vector(columns, [&](int64_t at, auto lanes) {
      const Vec bias = ending.bias != nullptr ? load(ending.bias + column + at, lanes) : Vec{};
      for (int64_t row = 0; row < rows; ++row) {
        store(row_of(sums, row) + at, bias);
      }
    });
    for (int64_t k = 0; k < depth;) {
      const int64_t count = smaller((k < whole ? whole : depth) - k, kPassDepth);
      gather(args, first, rows, k, count, gathered);
      strip.multiply(rows, count, {as_words(gathered), kRowWords},
                     as_words(k < whole ? weights + k * kWidth : last_weights), /*adds=*/true);
      k += count;
    }
    finish(rows, columns, sums,
           {nullptr, from(ending.residual, first, column), from(ending.output, first, column), ending.activation});
  }
}

}  // namespace

void gemm(const GemmArgs<float>& args) {
  Matrices registers;
  for (int64_t column = 0; column < args.columns; column += kPanelWidth) {
    with_vectors((args.columns - column + kLanes - 1) / kLanes,
                 [&]<int Vectors> { multiply_panel<Vectors>(registers, args, column); });
  }
}

}  // namespace tercel::cpu::TERCEL_SET
