#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/kernels.h"
#include "core/arithmetic.h"
#include "graph/definitions/window.h"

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

/// From `first` up to, but not including, `end`.
struct Span {
  int64_t first = 0;
  int64_t end = 0;
};

/// The whole numbers i from 0 to `count` for which `i * step + offset` lies in `range`.
inline Span steps_within(Span range, int64_t offset, int64_t step, int64_t count) {
  const auto first_from = [&](int64_t place) {
    return std::min(ceil_div(std::max<int64_t>(place - offset, 0), step), count);
  };
  return {first_from(range.first), first_from(range.end)};
}

/// Stands for the lines of a line buffer, where the input is a whole tensor.
constexpr int64_t kWholeInput = INT64_MAX;

/// Fills indirection buffers: points them at the input pixels under a window, and at zeros where that is padding.
template <typename T>
class WindowReader {
 public:
  /// The geometry's dilations may be negative. In a line buffer, line i is at i modulo `buffer_lines`.
  WindowReader(const WindowGeometry& geometry, Rows<const T> input, const T* zeros, int64_t buffer_lines = kWholeInput)
      : geometry_(geometry), input_(input), zeros_(zeros), buffer_lines_(buffer_lines) {}

  /// Calls `visit(index, line)` for each line of the kernel, with the input line that is under it for this line of the
  /// output, or null.
  template <typename Visit>
  void for_each_kernel_line(int64_t output_line, const Visit& visit) const {
    const WindowAxis& depth = geometry_.axes[0];
    const WindowAxis& height = geometry_.axes[1];
    // On a small image, divisions would take as long as the line's arithmetic.
    const int64_t plane = output_line < geometry_.output[1] ? 0 : output_line / geometry_.output[1];
    const int64_t image = plane == 0 ? 0 : plane / geometry_.output[0];
    const int64_t front = (plane - image * geometry_.output[0]) * depth.stride - depth.pad_before;
    const int64_t top = (output_line - plane * geometry_.output[1]) * height.stride - height.pad_before;
    for (int64_t i = 0; i < depth.kernel; ++i) {
      for (int64_t j = 0; j < height.kernel; ++j) {
        const int64_t z = front + i * depth.dilation;
        const int64_t y = top + j * height.dilation;
        const bool present = z >= 0 && z < geometry_.input[0] && y >= 0 && y < geometry_.input[1];
        const int64_t line = (image * geometry_.input[0] + z) * geometry_.input[1] + y;
        const int64_t place = line < buffer_lines_ ? line : line % buffer_lines_;
        visit(i * height.kernel + j, present ? input_.data + place * geometry_.input[2] * input_.stride : nullptr);
      }
    }
  }

  /// Where along its line the tap of output `x` lies.
  int64_t input_x(int64_t x, int64_t tap = 0) const {
    const WindowAxis& width = geometry_.axes[2];
    return x * width.stride + tap * width.dilation - width.pad_before;
  }

  /// Entry i is the pixel x + i * step. Returns those of `entries` that have `span` pixels within the line.
  Span inside(Span entries, const T* line, int64_t x, int64_t step, int64_t span = 1) const {
    if (line == nullptr) {
      return {entries.end, entries.end};
    }
    while (entries.first < entries.end && x + entries.first * step < 0) {
      ++entries.first;
    }
    while (entries.end > entries.first && x + (entries.end - 1) * step + span > geometry_.input[2]) {
      --entries.end;
    }
    return entries;
  }

  /// Fills `count` entries with the pixels that are `inside`, which it returns, and the others with zeros.
  Span point(const T** table, int64_t count, const T* line, int64_t x, int64_t step, int64_t span = 1) const;

  /// Fills one segment for each tap, for `count` output pixels from `first` on.
  void point_at_taps(Rows<const T*> table, int64_t first, int64_t count) const;

  /// Fills one segment for each line of the kernel, whose taps must be one run of elements. Where such a run is partly
  /// padding, it is copied to `patches`. The zeros must be as long as a run.
  void point_at_lines(Rows<const T*> table, int64_t first, int64_t count, T* patches) const;

 private:
  const WindowGeometry& geometry_;
  Rows<const T> input_;
  const T* zeros_;
  int64_t buffer_lines_;
};

}  // namespace tercel::cpu
