#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

constexpr int kPanelWidth = kTiles.gemm_vectors * kLanes;
constexpr int kCacheLineFloats = 16;

// With AVX2 this much of a panel is 16 KiB, which stays in the first-level cache while the rows go by.
constexpr int64_t kPassDepth = 256;

// Steps along the depth between prefetches.
constexpr int kUnroll = 4;

/// All the rows, times a part of one panel: output = clamp(initial + product + residual).
struct Pass {
  Segments input;
  int64_t offset;
  int64_t depth;
  const float* weights;
  int64_t part_stride;
  Rows<const float> initial;
  Rows<const float> residual;
  Rows<float> output;
  float low;
  float high;

  // The tiles share the work of fetching the next pass's weights, which often come from main memory.
  const float* ahead;
  int64_t ahead_step;
};

template <int Height, int Vectors>
[[gnu::always_inline]] inline void tile(const Pass& pass, int64_t first_row, const float*& ahead) {
  Vec sums[Height][Vectors];
  const auto for_each_sum = [&](auto action) __attribute__((always_inline)) {
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      TERCEL_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        action(sums[row][vector], row, vector * kLanes);
      }
    }
  };

  const Rows<const float> initial{row_of(pass.initial, first_row), pass.initial.stride};
  for_each_sum([&](Vec& sum, int row, int column) { sum = load(row_of(initial, row) + column); });

  // The tile's own lines arrive while it is multiplying.
  for_each_sum([&](Vec&, int row, int column) {
    if (column % kCacheLineFloats == 0) {
      __builtin_prefetch(row_of(pass.output, first_row + row) + column);
    }
  });

  for (int64_t segment = 0; segment < pass.input.count; ++segment) {
    const float* rows[Height];
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      rows[row] = row_of(pass.input.pixels, segment)[first_row + row];
    }
    const float* weights = pass.weights + pass.input.parts[segment] * pass.part_stride;
    const auto step = [&](int64_t k) __attribute__((always_inline)) {
      for_each_sum([&](Vec& sum, int row, int column) { sum = fma(splat(rows[row][k]), load(weights + column), sum); });
      weights += Vectors * kLanes;
    };

    int64_t k = pass.offset;
    const int64_t end = k + pass.depth;
    for (; k + kUnroll <= end; k += kUnroll) {
      TERCEL_UNROLL
      for (int line = 0; line < Vectors * kLanes; line += kCacheLineFloats) {
        __builtin_prefetch(ahead + line, 0, 2);
      }
      ahead += pass.ahead_step;
      TERCEL_UNROLL
      for (int i = 0; i < kUnroll; ++i) {
        step(k + i);
      }
    }
    for (; k < end; ++k) {
      step(k);
    }
  }

  if (pass.residual.data != nullptr) {
    const Rows<const float> residual{row_of(pass.residual, first_row), pass.residual.stride};
    for_each_sum([&](Vec& sum, int row, int column) { sum += load(row_of(residual, row) + column); });
  }
  const Vec low = splat(pass.low);
  const Vec high = splat(pass.high);
  const Rows<float> output{row_of(pass.output, first_row), pass.output.stride};
  for_each_sum([&](Vec& sum, int row, int column) { store(row_of(output, row) + column, clamp(sum, low, high)); });
}

template <int Height, int Vectors>
[[gnu::flatten, gnu::noinline]] void tiles(Pass& pass, int64_t first_row, int64_t count) {
  const float* ahead = pass.ahead;
  for (int64_t index = 0; index < count; ++index) {
    tile<Height, Vectors>(pass, first_row + index * Height, ahead);
  }
  pass.ahead = ahead;
}

/// Runs `count` tiles of a size that is known only now.
template <int Height = kTiles.gemm_rows, int Vectors = kTiles.gemm_vectors>
void run_tiles(int64_t height, int64_t vectors, Pass& pass, int64_t first_row, int64_t count) {
  if constexpr (Height > 1) {
    if (height < Height) {
      return run_tiles<Height - 1, Vectors>(height, vectors, pass, first_row, count);
    }
  }
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) {
      return run_tiles<Height, Vectors - 1>(height, vectors, pass, first_row, count);
    }
  }
  tiles<Height, Vectors>(pass, first_row, count);
}

/// Cuts a length into the fewest pieces of at most `limit`. The first `longer` have one more than `size`.
struct EvenCut {
  EvenCut(int64_t length, int64_t limit)
      : pieces(length > limit ? (length + limit - 1) / limit : 1), size(length / pieces), longer(length % pieces) {}

  int64_t pieces;
  int64_t size;
  int64_t longer;
};

/// Multiplies by one panel after another. A deep panel takes several passes, which keep their sums in a strip.
class PanelProduct {
 public:
  explicit PanelProduct(const GemmArgs& args)
      : args_(args),
        rows_(args.rows, kTiles.gemm_rows),
        segment_step_(args.depth > 0 && args.depth < kPassDepth ? kPassDepth / args.depth : 1) {}

  void run(int64_t column) {
    const Ending& ending = args_.ending;
    const int64_t columns = smaller(args_.columns - column, kPanelWidth);
    const int64_t vectors = (columns + kLanes - 1) / kLanes;
    const int64_t width = vectors * kLanes;
    const Rows<float> strip{strip_, width};
    const Ending panel_ending{nullptr, from(ending.residual, 0, column), from(ending.output, 0, column),
                              ending.activation};
    const bool ends_in_registers = columns == width && ending.activation.is_clamp && !ending.activation.before_residual;

    alignas(Vec) float bias[kPanelWidth] = {};
    if (ending.bias != nullptr) {
      for_each_vector(columns,
                      [&](int64_t at, auto lanes) { store(bias + at, load(ending.bias + column + at, lanes)); });
    }

    const float* panel = args_.weights + column * args_.panel_depth;
    Pass pass{.part_stride = args_.depth * width,
              .initial = {bias, 0},
              .output = strip,
              .low = -kInfinity,
              .high = kInfinity,
              .ahead_step = smaller((kUnroll * width + rows_.pieces - 1) / rows_.pieces, width)};
    int64_t segment = 0;
    int64_t k = 0;
    do {
      pass.input = {smaller(args_.input.count - segment, segment_step_), from(args_.input.pixels, segment, 0),
                    args_.input.parts + segment};
      pass.offset = args_.offset + k;
      pass.depth = smaller(args_.depth - k, kPassDepth);
      pass.weights = panel + k * width;
      pass.ahead = pass.weights + ((segment * args_.depth) + (pass.input.count * pass.depth)) * width;

      k += pass.depth;
      if (k == args_.depth) {
        k = 0;
        segment += pass.input.count;
      }
      if (segment == args_.input.count && ends_in_registers) {
        pass.residual = panel_ending.residual;
        pass.output = panel_ending.output;
        pass.low = ending.activation.alpha;
        pass.high = ending.activation.beta;
      }
      if (rows_.longer > 0) {
        run_tiles(rows_.size + 1, vectors, pass, 0, rows_.longer);
      }
      run_tiles(rows_.size, vectors, pass, rows_.longer * (rows_.size + 1), rows_.pieces - rows_.longer);
      pass.initial = {strip.data, strip.stride};
    } while (segment < args_.input.count);

    if (!ends_in_registers) {
      finish(args_.rows, columns, strip, panel_ending);
    }
  }

 private:
  const GemmArgs& args_;
  EvenCut rows_;  // Evenly, since a tile of one or two rows has too few sums to keep the multipliers busy.
  int64_t segment_step_;
  alignas(64) float strip_[kMaxGemmRows * kPanelWidth];
};

}  // namespace

void gemm(const GemmArgs& args) {
  PanelProduct product(args);
  for (int64_t column = 0; column < args.columns; column += kPanelWidth) {
    product.run(column);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
