#include "graph/definitions/roi_bins.h"

#include <cmath>

#include "core/errors.h"

namespace tercel {

PixelRange roi_bin(const RoiPoolingDescriptor& pool, float from, float to, int64_t bin, int64_t bins, int64_t extent) {
  const float scale = pool.spatial_scale;
  const float start = std::round(from * scale);
  // Everything stays in float32 until it is clamped, so a huge corner cannot overflow, and NaN gives an empty bin.
  const auto edge = [&](float offset) {
    return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0.0F), static_cast<float>(extent)));
  };
  const auto first = static_cast<float>(bin);
  const auto count = static_cast<float>(bins);
  if (pool.convention == RoiConvention::ComputeLibrary) {
    const float length = std::fmax(std::round((to - from) * scale), 1.0F);
    return {edge(std::floor(first / count * length)), std::min(edge(std::floor((first + 1) / count * length)), extent)};
  }
  const float size = std::fmax(std::round(to * scale) - start + 1, 1.0F) / count;
  return {edge(std::floor(first * size)), std::min(edge(std::ceil((first + 1) * size)), extent)};
}

int64_t roi_image(float image, int64_t box, int64_t images) {
  if (!(image >= 0 && image < static_cast<double>(images))) {
    invalid("box {} has the image index {}, but the batch's extent is {}", box, image, images);
  }
  return static_cast<int64_t>(image);
}

}  // namespace tercel
