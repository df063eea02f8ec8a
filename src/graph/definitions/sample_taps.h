#pragma once

// The interpolation taps of GridSample and RoiAlign: which pixels a sample reads along one axis, and their weights. All
// backends share this definition. `T` is the type of the coordinates, float or double.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// One tap along one axis: a pixel's index, and its weight in the sample.
struct SampleTap {
  int64_t pixel;
  double weight;
};

/// Converts a coordinate in [-1, 1] to a position in pixels. A huge one or NaN becomes a position far outside.
template <typename T>
double grid_position(T coordinate, int64_t extent, bool align_corners) {
  constexpr double kFar = 1e15;
  const auto length = static_cast<T>(extent);
  const T position = align_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  return std::isnan(position) ? -kFar : std::clamp<double>(position, -kFar, kFar);
}

/// The taps of a grid coordinate, which runs from -1 to 1 across the input. Those in zero padding are left out.
template <typename T>
PerAxis<SampleTap, 4> grid_taps(const GridSampleDescriptor& sample, T coordinate, int64_t extent);

/// One axis of a RoiAlign's region, between two corners.
template <typename T>
class RoiAlignAxis {
 public:
  RoiAlignAxis(const RoiAlignDescriptor& roi, T from, T to, int64_t bins, int64_t extent);

  /// How many samples each bin averages along this axis.
  int64_t samples() const { return samples_; }

  /// A sample's two linear taps. Nothing if it lies outside the feature map, and so reads zero.
  std::optional<std::array<SampleTap, 2>> taps(int64_t bin, int64_t sample) const;

 private:
  T start_;
  T bin_size_;
  int64_t samples_;
  int64_t extent_;
};

/// Returns the batch index of box number `box`. Throws if it is out of range.
int64_t checked_image(int64_t image, int64_t box, int64_t images);

}  // namespace tercel
