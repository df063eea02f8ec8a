#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/products/product_kernel.h"
#include "core/arithmetic.h"

namespace tercel::cpu {

/// A block of rows times a range of panels, which may span groups. Columns count across all groups.
struct GemmTask {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// Splits a product into tasks, which changes no sum's order. Tasks that follow one another share their rows.
class GemmPlan {
 public:
  /// `depth` counts lanes, and `columns` is for each group. A small product has more tasks for more `threads`.
  GemmPlan(const ProductKernel& kernel, int64_t rows, int64_t groups, int64_t depth, int64_t columns,
           int64_t threads = 1);

  int64_t count() const { return ceil_div(rows_, block_rows_) * ranges_; }
  GemmTask at(int64_t index) const;

  /// No task has more.
  int64_t block_rows() const { return block_rows_; }
  int64_t block_columns() const { return range_panels_ * panel_width_; }

  /// Calls `visit(task)` for even blocks of any range of rows, with all the columns.
  template <typename Visit>
  void for_each_block(int64_t first_row, int64_t rows, const Visit& visit) const {
    const int64_t block = std::min(round_up(ceil_div(rows, ceil_div(rows, block_rows_)), tile_rows_), block_rows_);
    for (int64_t row = 0; row < rows; row += block) {
      visit(GemmTask{first_row + row, std::min(block, rows - row), 0, groups_ * columns_});
    }
  }

  /// Calls `visit(group, first column within it, task)` for the part of the task that lies in each group.
  template <typename Visit>
  void for_each_group(GemmTask task, const Visit& visit) const {
    const int64_t end = task.first_column + task.columns;
    int64_t group = task.first_column / columns_;
    for (; task.first_column < end; task.first_column += task.columns, ++group) {
      task.columns = std::min(end, (group + 1) * columns_) - task.first_column;
      visit(group, task.first_column - group * columns_, task);
    }
  }

 private:
  int64_t column_of(int64_t panel) const;

  int64_t rows_;
  int64_t groups_;
  int64_t columns_;
  int64_t tile_rows_;
  int64_t panel_width_;
  int64_t group_panels_;
  int64_t block_rows_;
  int64_t range_panels_;
  int64_t ranges_;
};

}  // namespace tercel::cpu
