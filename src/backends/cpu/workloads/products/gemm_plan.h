#pragma once

#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {

/// A block of rows times a range of panels, which may span groups. Columns count across all groups.
struct GemmTask {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// Cuts a product into tasks, by its shape alone. Tasks that follow one another share their rows.
class GemmPlan {
 public:
  /// `columns` is for each group.
  GemmPlan(const Kernels& kernels, DataType type, int64_t rows, int64_t groups, int64_t depth, int64_t columns,
           Multiplier multiplier = {});

  const Kernels& kernels() const { return *kernels_; }
  const PanelLayout& layout() const { return layout_; }
  int64_t tasks() const { return ceil_div(rows_, block_rows_) * ranges_; }
  GemmTask task(int64_t index) const;

  /// No task has more.
  int64_t block_rows() const { return block_rows_; }
  int64_t block_columns() const { return range_panels_ * layout_.width; }

  /// Each segment is `depth` long, and each group reads the next `depth` values of the input's pixels. The input and
  /// the ending start at the task's first row, and the ending at its first column too.
  template <typename T>
  void run(const GemmTask& task, const Segments<T>& input, int64_t depth, const T* weights,
           const Ending<T>& ending) const {
    auto gemm = real_kernels<T>(*kernels_).gemm;
    if constexpr (std::is_same_v<T, float>) {
      gemm = pairs_ != nullptr ? pairs_->gemm : gemm;
    }
    int64_t group = task.first_column / layout_.columns;
    int64_t column = task.first_column % layout_.columns;
    for (int64_t done = 0; done < task.columns; ++group, column = 0) {
      const int64_t columns = std::min(task.columns - done, layout_.columns - column);
      gemm({.rows = task.rows,
            .columns = columns,
            .depth = depth,
            .input = input,
            .offset = group * depth,
            .weights = weights + layout_.offset(group, column),
            .panel_depth = layout_.depth,
            .ending = ending_from(ending, 0, done)});
      done += columns;
    }
  }

 private:
  int64_t column_of(int64_t panel) const;

  const Kernels* kernels_;
  PanelLayout layout_;
  const Bfloat16Kernels* pairs_;
  int64_t rows_;
  int64_t block_rows_;
  int64_t range_panels_;
  int64_t ranges_;
};

}  // namespace tercel::cpu
