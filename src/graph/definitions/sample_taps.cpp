#include "graph/definitions/sample_taps.h"

#include <algorithm>
#include <cmath>

#include "core/element_types.h"
#include "core/errors.h"
#include "core/limits.h"
#include "graph/definitions/pad_border.h"
#include "graph/definitions/resize_taps.h"

namespace tercel {

template <typename T>
PerAxis<SampleTap, 4> grid_taps(const GridSampleDescriptor& sample, T coordinate, int64_t extent) {
  constexpr double kCubicCoefficient = -0.75;
  const double position = grid_position(coordinate, extent, sample.align_corners);
  const bool nearest = sample.interpolation == Interpolation::Nearest;
  const int64_t radius = filter_radius(sample.interpolation);
  const auto last = static_cast<int64_t>(nearest ? std::nearbyint(position) : std::floor(position)) + radius;
  const int64_t first = nearest ? last : last - 2 * radius + 1;
  const PadMode mirror = sample.align_corners ? PadMode::Reflect : PadMode::Symmetric;
  const PadMode border = sample.padding == GridPadding::Reflection ? mirror : PadMode::Edge;

  PerAxis<SampleTap, 4> taps;
  for (int64_t pixel = first; pixel <= last; ++pixel) {
    const bool is_inside = pixel >= 0 && pixel < extent;
    if (is_inside || sample.padding != GridPadding::Zeros) {
      taps.push_back({is_inside ? pixel : border_source(border, pixel, extent),
                      filter_weight(sample.interpolation, static_cast<double>(pixel) - position, kCubicCoefficient)});
    }
  }
  return taps;
}

template <typename T>
RoiAlignAxis<T>::RoiAlignAxis(const RoiAlignDescriptor& roi, T from, T to, int64_t bins, int64_t extent)
    : extent_(extent) {
  const T offset = roi.half_pixel ? 0.5 : 0;
  start_ = from * roi.spatial_scale - offset;
  const T length = to * roi.spatial_scale - offset - start_;
  bin_size_ = (roi.half_pixel ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
  samples_ = roi.sampling_ratio > 0 ? roi.sampling_ratio : std::max<int64_t>(convert<int64_t>(std::ceil(bin_size_)), 0);
  if (samples_ > kMaxBinSamples) {
    invalid("the box from {} to {} needs {} samples across a bin; the limit is {}", from, to, samples_, kMaxBinSamples);
  }
}

template <typename T>
std::optional<std::array<SampleTap, 2>> RoiAlignAxis<T>::taps(int64_t bin, int64_t sample) const {
  const T position = start_ + static_cast<T>(bin) * bin_size_ +
                     (static_cast<T>(sample) + T{0.5}) * bin_size_ / static_cast<T>(samples_);
  if (position >= -1 && position <= static_cast<T>(extent_)) {
    const double clamped = std::clamp<double>(position, 0, static_cast<double>(extent_ - 1));
    const auto low = static_cast<int64_t>(clamped);
    const double fraction = clamped - static_cast<double>(low);
    return {{{{low, 1 - fraction}, {std::min(low + 1, extent_ - 1), fraction}}}};
  }
  return std::nullopt;
}

int64_t checked_image(int64_t image, int64_t box, int64_t images) {
  if (image < 0 || image >= images) {
    invalid("box {} has the image index {}, but the batch's extent is {}", box, image, images);
  }
  return image;
}

template PerAxis<SampleTap, 4> grid_taps(const GridSampleDescriptor&, float, int64_t);
template PerAxis<SampleTap, 4> grid_taps(const GridSampleDescriptor&, double, int64_t);
template class RoiAlignAxis<float>;
template class RoiAlignAxis<double>;

}  // namespace tercel
