#include "backends/cpu/kernels/products/gemm_tiles.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace reals;

// With AVX2 this much of a panel is 16 KiB, which stays in the first-level cache while the rows go by.
constexpr int64_t kPassDepth = 256;

// Up to here a tile ends within the processor's window of instructions, so a low one overlaps with the next.
constexpr int64_t kShallowDepth = 64;

/// Cuts rows into tiles, evenly, since one or two rows have too few sums to keep the multipliers busy. The first
/// `taller` have one row more than `height`.
struct RowCut {
  RowCut(const GemmArgs<Real>& args, int64_t vectors) {
    const int64_t limit = tallest_tile(vectors);
    const bool is_shallow = args.input.count == 1 && args.depth <= kShallowDepth && vectors > 1;
    tiles = larger(larger((args.rows + limit - 1) / limit, is_shallow ? args.rows / kTiles.shallow_gemm_rows : 0), 1);
    height = args.rows / tiles;
    taller = args.rows % tiles;
    ahead_step = smaller((kRunLength * kLanes + tiles - 1) / tiles, kLanes) * vectors;
  }

  int64_t tiles;
  int64_t height;
  int64_t taller;
  int64_t ahead_step;
};

/// Multiplies by one panel after another. A deep panel takes several passes, which keep their sums in a strip.
///
/// The pass is changed field by field: to copy a struct that was just written would wait for every earlier store.
class PanelProduct {
 public:
  explicit PanelProduct(const GemmArgs<Real>& args)
      : args_(args),
        rows_(args, kTiles.gemm_vectors),
        segment_step_(args.depth > 0 && args.depth < kPassDepth ? kPassDepth / args.depth : 1) {
    pass_.input.pixels.stride = args.input.pixels.stride;
    pass_.residual.stride = args.ending.residual.stride;
    pass_.low = args.ending.activation.alpha;
    pass_.high = args.ending.activation.beta;
  }

  void run(int64_t column) {
    const Ending<Real>& ending = args_.ending;
    const int64_t columns = smaller(args_.columns - column, kPanelWidth);
    const int64_t vectors = (columns + kLanes - 1) / kLanes;
    const int64_t width = vectors * kLanes;
    const bool ends_in_registers = ending.activation.is_clamp && !ending.activation.before_residual;
    const Real* panel = args_.weights + column * args_.panel_depth;

    if (vectors == 1) {
      rows_ = RowCut(args_, vectors);
    }
    pass_.part_stride = args_.depth * width;
    pass_.bias = bias_of(column, columns);
    pass_.earlier = nullptr;
    pass_.ahead_step = rows_.ahead_step;
    int64_t segment = 0;
    int64_t k = 0;
    do {
      const int64_t segments = smaller(args_.input.count - segment, segment_step_);
      const int64_t depth = smaller(args_.depth - k, kPassDepth);
      pass_.input.count = segments;
      pass_.input.pixels.data = row_of(args_.input.pixels, segment);
      pass_.input.parts = args_.input.parts + segment;
      pass_.offset = args_.offset + k;
      pass_.end = pass_.offset + depth;
      pass_.last_run = pass_.end - kRunLength;
      pass_.weights = panel + k * width;
      pass_.ahead = pass_.weights + ((segment * args_.depth) + (segments * depth)) * width;

      k += depth;
      if (k == args_.depth) {
        k = 0;
        segment += segments;
      }
      const bool ends = segment == args_.input.count && ends_in_registers;
      pass_.residual.data = ends ? from(ending.residual, 0, column).data : nullptr;
      pass_.output.data = ends ? ending.output.data + column : strip_;
      pass_.output.stride = ends ? ending.output.stride : width;
      pass_.last_lanes = ends ? static_cast<int>(columns - width) + kLanes : kLanes;
      pass_.has_low = ends && pass_.low != -kInfinity;
      pass_.has_high = ends && pass_.high != kInfinity;
      if (rows_.taller > 0) {
        run_tiles(rows_.height + 1, vectors, pass_, 0, rows_.taller);
      }
      run_tiles(rows_.height, vectors, pass_, rows_.taller * (rows_.height + 1), rows_.tiles - rows_.taller);
      pass_.earlier = strip_;
    } while (segment < args_.input.count);

    if (!ends_in_registers) {
      finish(args_.rows, columns, {strip_, width},
             {nullptr, from(ending.residual, 0, column), from(ending.output, 0, column), ending.activation});
    }
  }

 private:
  /// In whole vectors.
  const Real* bias_of(int64_t column, int64_t columns) {
    static constexpr Real kZeros[kPanelWidth] = {};
    const Real* bias = args_.ending.bias;
    if (bias == nullptr || columns % kLanes == 0) {
      return bias != nullptr ? bias + column : kZeros;
    }
    for_each_vector(columns, [&](int64_t at, auto lanes) { store(last_bias_ + at, load(bias + column + at, lanes)); });
    return last_bias_;
  }

  const GemmArgs<Real>& args_;
  RowCut rows_;
  int64_t segment_step_;
  Pass pass_;
  alignas(64) Real last_bias_[kPanelWidth];
  alignas(64) Real strip_[kMaxGemmRows * kPanelWidth];
};

/// One row of one segment, times `kPanelsForOneRow` whole panels. Its time goes into fetching the weights, and main
/// memory gives several streams faster than one.
[[gnu::flatten]] void multiply_one_row(const GemmArgs<Real>& args, int64_t column) {
  const Ending<Real>& ending = args.ending;
  const Real* row = *args.input.pixels.data + args.offset;
  const Real* weights = args.weights + column * args.panel_depth + *args.input.parts * args.depth * kPanelWidth;
  Vec sums[kPanelsForOneRow][kTiles.gemm_vectors];
  for_each_sum(sums, [&](Vec& sum, int panel, int vector) {
    sum = ending.bias != nullptr ? load(ending.bias + column + panel * kPanelWidth + vector * kLanes) : Vec{};
  });
  for (int64_t k = 0; k < args.depth; ++k, weights += kPanelWidth) {
    for_each_sum(sums, [&, run = load_run<1>(row + k)](Vec& sum, int panel, int vector) {
      sum = RealProduct::add<0>(sum, run, load(weights + panel * args.panel_depth * kPanelWidth + vector * kLanes));
    });
  }
  Real line[kPanelsForOneRow * kPanelWidth];
  for_each_sum(sums,
               [&](Vec& sum, int panel, int vector) { store(line + panel * kPanelWidth + vector * kLanes, sum); });
  finish(1, kPanelsForOneRow * kPanelWidth, {line, 0},
         {nullptr, from(ending.residual, 0, column), from(ending.output, 0, column), ending.activation});
}

}  // namespace

void gemm(const GemmArgs<Real>& args) {
  int64_t column = 0;
  if (args.rows == 1 && args.input.count == 1 && !kPassesStartAfresh) {
    for (; column + kPanelsForOneRow * kPanelWidth <= args.columns; column += kPanelsForOneRow * kPanelWidth) {
      multiply_one_row(args, column);
    }
  }
  PanelProduct product(args);
  for (; column < args.columns; column += kPanelWidth) {
    product.run(column);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
