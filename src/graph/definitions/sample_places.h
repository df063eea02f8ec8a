#pragma once

// The pixels that GridSample and RoiAlign read, and their weights. This is the operations' definition, so that all
// backends sample the same places. `T` is the type of the coordinates, float or double.

#include <array>
#include <optional>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// One pixel's share in a sample, along one axis.
struct Share {
  int64_t pixel;
  double weight;
};

/// The pixels around a grid coordinate. Those in zero padding are left out.
template <typename T>
PerAxis<Share, 4> grid_shares(const GridSampleDescriptor& sample, T coordinate, int64_t extent);

/// One axis of a RoiAlign's region, between two corners.
template <typename T>
class RegionAxis {
 public:
  RegionAxis(const RoiAlignDescriptor& roi, T from, T to, int64_t bins, int64_t extent);

  /// In each bin.
  int64_t samples() const { return samples_; }

  /// Nothing where the sample lies off the map, and reads zero.
  std::optional<std::array<Share, 2>> shares(int64_t bin, int64_t sample) const;

 private:
  T start_;
  T bin_size_;
  int64_t samples_;
  int64_t extent_;
};

/// Throws if there is no such image.
int64_t checked_image(int64_t image, int64_t box, int64_t images);

}  // namespace tercel
