#pragma once

#include <cstdint>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// The pixels from `first` up to, but not including, `end`.
struct PixelRange {
  int64_t first;
  int64_t end;
};

/// Bin `bin` of `bins`, of the region between two corners, along an axis of this extent. This is RoiPool's definition.
PixelRange roi_bin(const RoiPoolingDescriptor& pool, float from, float to, int64_t bin, int64_t bins, int64_t extent);

/// The image that a box names. Throws if there is no such image.
int64_t roi_image(float image, int64_t box, int64_t images);

}  // namespace tercel
