#pragma once

#include <cstdint>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// The pixels from `first` up to, but not including, `end`.
struct PixelRange {
  int64_t first;
  int64_t end;
};

/// The pixels that RoiPool's bin number `bin` of `bins` covers along one axis, for a region from `from` to `to`. All
/// backends share this definition.
PixelRange roi_bin(const RoiPoolingDescriptor& pool, float from, float to, int64_t bin, int64_t bins, int64_t extent);

/// Converts the batch index of box number `box` to an integer. Throws if it is out of range.
int64_t roi_image(float image, int64_t box, int64_t images);

}  // namespace tercel
