#pragma once

// What the ways of pooling share: windows that are clipped to the input, so that padding is never read.

#include <array>
#include <functional>

#include "backends/cpu/kernels/quantized/quantized_kernels.h"
#include "backends/cpu/workloads/offers.h"
#include "core/aligned_memory.h"
#include "graph/definitions/window.h"

namespace tercel::cpu {

/// The most elements that one call of a kernel reads. A kernel cannot be cancelled, and a long line with a wide window
/// could otherwise take hours.
constexpr int64_t kMostPooledReads = int64_t{1} << 24;

/// The part of one output's window that is inside the input, along one axis.
struct ClippedWindow {
  int64_t first;
  int64_t taps;        ///< How many of the window's positions lie inside.
  int64_t counted;     ///< How many count in an average's divisor, which may include padding.
  int64_t run_length;  ///< How many outputs, from this one on, can share a call: 1 unless their windows are whole.
};

class ClippedWindows {
 public:
  ClippedWindows(const WindowGeometry& geometry, bool count_padding);

  /// The windows of one line of the output, along the depth and the height.
  struct Line {
    int64_t first_pixel;  ///< Of the first input line that they cover.
    int64_t depth_taps;
    int64_t height_taps;
    double counted;
  };

  Line of_line(int64_t line) const;
  const ClippedWindow& along_height(int64_t y) const { return clipped_[1][y]; }
  const ClippedWindow& along_width(int64_t x) const { return clipped_[2][x]; }

  /// Boxes of one line's taps, `width_taps` wide. Their place and their number are left to fill in.
  Boxes boxes(const Line& line, int64_t width_taps, int64_t pixel_stride) const;

 private:
  WindowGeometry geometry_;
  std::array<MeteredVector<ClippedWindow>, 3> clipped_;
};

/// Pools a run of windows of one size. `counted` is an average's divisor.
using WindowFunction = std::function<void(const Boxes& windows, double counted)>;

/// Nothing where pooling each window whole is faster. `function` must take its own results as input.
std::optional<Offer> offer_separable_pooling(const Request& request, const PoolingDescriptor& pooling,
                                             const WindowGeometry& geometry, const WindowFunction& function);

}  // namespace tercel::cpu
