#include "backends/cpu/workloads/products/gemm_plan.h"

#include <algorithm>

namespace tercel::cpu {
namespace {

// About ten microseconds.
constexpr int64_t kProductsPerTask = int64_t{1} << 19;

// Matrix registers get through about this many times as much.
constexpr int64_t kMatrixSpeed = 4;

// With fewer rows than this, a task's time goes into reading the weights.
constexpr int64_t kMemoryBoundRows = 8;

// Every panel reads the block's rows again, so they should stay in the second-level cache. But every block reads all
// the weights again, so it should not have few rows either.
constexpr int64_t kBlockFloats = int64_t{48} << 10;
constexpr int64_t kMinBlockRows = 60;

/// The size that cuts `length` into as many pieces as `limit` does, but evenly.
int64_t even_share(int64_t length, int64_t limit) {
  return ceil_div(length, ceil_div(length, limit));
}

}  // namespace

GemmPlan::GemmPlan(const Kernels& kernels, DataType type, int64_t rows, int64_t groups, int64_t depth, int64_t columns,
                   Multiplier multiplier)
    : kernels_(&kernels),
      layout_(gemm_layout(kernels, type, groups, depth, columns)),
      pairs_(multiplier.pairs),
      rows_(rows) {
  depth = std::max<int64_t>(depth, 1);
  const bool in_matrices = multiplier.in_matrices;
  const int64_t row_limit = in_matrices ? kMaxGemmRows : std::clamp(kBlockFloats / depth, kMinBlockRows, kMaxGemmRows);
  const int64_t tile_rows = in_matrices ? kMatrixRows : kernels.tiles.gemm_rows;
  block_rows_ = std::min({round_up(even_share(rows, row_limit), tile_rows), kMaxGemmRows, rows});

  const int64_t panels = groups * layout_.panels_per_group();
  const int64_t panel_products = std::max(block_rows_, kMemoryBoundRows) * depth * layout_.width;
  range_panels_ = even_share(panels, ceil_div(kProductsPerTask * (in_matrices ? kMatrixSpeed : 1), panel_products));
  if (rows == 1) {
    range_panels_ = std::min(round_up(range_panels_, kPanelsForOneRow), panels);
  }
  ranges_ = ceil_div(panels, range_panels_);
}

int64_t GemmPlan::column_of(int64_t panel) const {
  const int64_t per_group = layout_.panels_per_group();
  return std::min(panel / per_group * layout_.columns + panel % per_group * layout_.width,
                  layout_.groups * layout_.columns);
}

GemmTask GemmPlan::task(int64_t index) const {
  const int64_t first_row = index / ranges_ * block_rows_;
  const int64_t first_panel = index % ranges_ * range_panels_;
  const int64_t first_column = column_of(first_panel);
  return {first_row, std::min(block_rows_, rows_ - first_row), first_column,
          column_of(first_panel + range_panels_) - first_column};
}

}  // namespace tercel::cpu
