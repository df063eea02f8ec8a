#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/kernels.h"
#include "graph/window.h"

namespace tercel::cpu {

// A line is a row of pixels along the innermost spatial axis. A tensor's lines are numbered across its whole batch.

/// Neighbouring pixels of one line, which are part of a longer range of pixels.
struct PixelRun {
  int64_t line;
  int64_t x;
  int64_t count;
  int64_t position;  ///< Within the range.
};

/// Calls `visit(PixelRun)` for `count` pixels from `first` on, in lines of `width`.
template <typename Visit>
void for_each_run(int64_t first, int64_t count, int64_t width, const Visit& visit) {
  for (PixelRun run{first / width, first % width, 0, 0}; run.position < count; ++run.line, run.x = 0) {
    run.count = std::min(width - run.x, count - run.position);
    visit(run);
    run.position += run.count;
  }
}

/// Points the tables that kernels read at the input pixels under a window, and at zeros where that is padding.
class WindowReader {
 public:
  /// The geometry's dilations may be negative.
  WindowReader(const WindowGeometry& geometry, Rows<const float> input, const float* zeros)
      : geometry_(geometry), input_(input), zeros_(zeros) {}

  /// Calls `visit(index, line)` for each line of the kernel, with the input line that is under it for this line of the
  /// output, or null.
  template <typename Visit>
  void for_each_kernel_line(int64_t output_line, const Visit& visit) const {
    const WindowAxis& depth = geometry_.axes[0];
    const WindowAxis& height = geometry_.axes[1];
    const int64_t plane = output_line / geometry_.output[1];
    const int64_t image = plane / geometry_.output[0];
    const int64_t front = plane % geometry_.output[0] * depth.stride - depth.pad_before;
    const int64_t top = output_line % geometry_.output[1] * height.stride - height.pad_before;
    for (int64_t i = 0; i < depth.kernel; ++i) {
      for (int64_t j = 0; j < height.kernel; ++j) {
        const int64_t z = front + i * depth.dilation;
        const int64_t y = top + j * height.dilation;
        const bool inside = z >= 0 && z < geometry_.input[0] && y >= 0 && y < geometry_.input[1];
        const int64_t line = (image * geometry_.input[0] + z) * geometry_.input[1] + y;
        visit(i * height.kernel + j, inside ? input_.data + line * geometry_.input[2] * input_.stride : nullptr);
      }
    }
  }

  /// Where along its line the tap of output `x` lies.
  int64_t input_x(int64_t x, int64_t tap = 0) const {
    const WindowAxis& width = geometry_.axes[2];
    return x * width.stride + tap * width.dilation - width.pad_before;
  }

  /// The entries of a table that point into the input.
  struct Inside {
    int64_t first;
    int64_t end;
  };

  /// Fills `count` entries with the pixels of `line` from `x` on, `step` apart. An entry gets zeros unless `span`
  /// pixels from its own are all within the line.
  Inside point(const float** table, int64_t count, const float* line, int64_t x, int64_t step, int64_t span = 1) const;

  /// Fills one segment for each tap, for `count` output pixels from `first` on.
  void point_at_taps(Rows<const float*> table, int64_t first, int64_t count) const;

  /// Fills one segment for each line of the kernel, whose taps must be one run of floats. Where such a run is partly
  /// padding, it is copied to `patches`.
  void point_at_lines(Rows<const float*> table, int64_t first, int64_t count, float* patches) const;

 private:
  const WindowGeometry& geometry_;
  Rows<const float> input_;
  const float* zeros_;
};

}  // namespace tercel::cpu
