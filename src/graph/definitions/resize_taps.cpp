#include "graph/definitions/resize_taps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/arithmetic.h"

namespace tercel {
namespace {

/// ONNX's coordinate_transformation_mode: where `output` lies in the input, computed in the precision of `Real`.
template <typename Real>
Real input_position(CoordinateMode mode, const ResizeAxis& axis, int64_t extent, int64_t output) {
  constexpr Real kHalf = 0.5;
  const auto x = static_cast<Real>(output);
  const auto scale = static_cast<Real>(axis.scale);
  const auto size = static_cast<Real>(axis.size);
  const auto length = static_cast<Real>(extent);
  const auto last = static_cast<Real>(extent - 1);
  switch (mode) {
    case CoordinateMode::HalfPixel:
      return (x + kHalf) / scale - kHalf;
    case CoordinateMode::HalfPixelSymmetric: {
      const double offset = length / 2 * (1 - size / (scale * length));
      return static_cast<Real>(offset + (double{x} + 0.5) / axis.scale - 0.5);
    }
    case CoordinateMode::PytorchHalfPixel:
      return axis.size > 1 ? (x + kHalf) / scale - kHalf : 0;
    case CoordinateMode::AlignCorners:
      return axis.size > 1 ? x * last / (size - 1) : 0;
    case CoordinateMode::Asymmetric:
      return x / scale;
    case CoordinateMode::TfHalfPixelForNearest:
      return (x + kHalf) / scale;
    case CoordinateMode::TfCropAndResize:
      break;
  }
  const Real start = axis.roi_start;
  const Real end = axis.roi_end;
  return axis.size > 1 ? start * last + x * (end - start) * last / (size - 1) : kHalf * (start + end) * last;
}

/// Whether the positions depend on float32 numbers from the file (a scale or a region), and not only on integer sizes.
bool depends_on_float32(CoordinateMode mode, const ResizeAxis& axis, int64_t extent) {
  if (mode == CoordinateMode::TfCropAndResize) {
    return axis.roi_start != 0 || axis.roi_end != 1;
  }
  const bool is_ratio = axis.scale == static_cast<double>(axis.size) / static_cast<double>(extent);
  return mode != CoordinateMode::AlignCorners && !is_ratio && axis.scale == static_cast<float>(axis.scale);
}

/// The position for discrete choices: which pixel is nearest, and whether it is inside the input. Where it lies on a
/// pixel or midway between two, the smallest rounding error changes the choice, so such positions are made exact. For
/// example, resizing 14 to 9 puts output 4 at 4.5 / (9 / 14) - 0.5, which must be exactly 6.5.
double tie_exact_position(const ResizeDescriptor& resize, const ResizeAxis& axis, int64_t extent, int64_t output) {
  // A few ULP of a double. A position that is not a true tie misses one by at least 1 / (2 size), which is far more.
  const double rounding_error = std::ldexp(static_cast<double>(extent), -48);
  const auto position = input_position<double>(resize.coordinates, axis, extent, output);
  if (const double tie = std::round(2 * position) / 2; std::abs(position - tie) <= rounding_error) {
    return tie;
  }
  if (!depends_on_float32(resize.coordinates, axis, extent)) {
    return position;
  }
  // A float32 scale is usually a rounded fraction: in double, 1 / float(1 / 3) falls just short of pixel 3. Models are
  // validated on ONNX Runtime, which hides that by computing in float32 and allowing this much around a half, so this
  // does the same.
  constexpr double kNearlyHalf = 1e-6;
  const double rounded = input_position<float>(resize.coordinates, axis, extent, output);
  const double half = std::floor(rounded) + 0.5;
  return std::abs(rounded - half) <= kNearlyHalf ? half : rounded;
}

/// Keeps a position near enough to the input to be converted to an integer, whatever the scale and the region.
double bounded(double position, int64_t extent) {
  const auto length = static_cast<double>(extent);
  return std::isnan(position) ? 0 : std::clamp(position, -length, 2 * length);
}

double round_to_pixel(double position, NearestRounding rounding) {
  switch (rounding) {
    case NearestRounding::HalfDown:
      return std::ceil(position - 0.5);
    case NearestRounding::HalfUp:
      return std::floor(position + 0.5);
    case NearestRounding::Floor:
      return std::floor(position);
    case NearestRounding::Ceil:
      break;
  }
  return std::ceil(position);
}

/// Appends the taps of one output. Antialiasing widens the filter by `stretch`.
void add_filter_taps(const ResizeDescriptor& resize, double position, double stretch, int64_t extent, ResizeTaps& to) {
  const int64_t first = static_cast<int64_t>(std::floor(position)) - to.taps / 2 + 1;
  for (int64_t pixel = first; pixel < first + to.taps; ++pixel) {
    const double distance = (static_cast<double>(pixel) - position) / stretch;
    const bool excluded = resize.exclude_outside && (pixel < 0 || pixel >= extent);
    to.indices.push_back(std::clamp<int64_t>(pixel, 0, extent - 1));
    to.weights.push_back(excluded ? 0 : filter_weight(resize.interpolation, distance, resize.cubic_coefficient));
  }
  const std::span<double> weights = std::span(to.weights).last(to.taps);
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) {
    weight /= sum != 0 ? sum : 1;
  }
}

}  // namespace

int64_t filter_radius(Interpolation interpolation) {
  return interpolation == Interpolation::Cubic ? 2 : interpolation == Interpolation::Linear ? 1 : 0;
}

double filter_weight(Interpolation interpolation, double distance, double cubic_coefficient) {
  const double x = std::abs(distance);
  const double a = cubic_coefficient;
  switch (interpolation) {
    case Interpolation::Nearest:
      return 1;
    case Interpolation::Linear:
      return std::max(1 - x, 0.0);
    case Interpolation::Cubic:
      break;
  }
  // Keys, "Cubic convolution interpolation for digital image processing", 1981.
  if (x <= 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

bool is_resized(const ResizeDescriptor& resize, size_t axis, int64_t extent) {
  const ResizeAxis& along = resize.axes[axis];
  const bool cropped =
      resize.coordinates == CoordinateMode::TfCropAndResize && (along.roi_start != 0 || along.roi_end != 1);
  return along.size != extent || along.scale != 1 || cropped;
}

size_t resize_taps_bytes(const ResizeDescriptor& resize, size_t axis, int64_t extent) {
  constexpr int64_t kBytesPerTap = 32;  // An index and a weight, and a backend's own forms of them.
  const int64_t taps = resize.interpolation == Interpolation::Nearest ? 1 : 2 * filter_radius(resize.interpolation);
  const int64_t positions = std::max(resize.axes[axis].size, resize.antialias ? extent : 0);
  return static_cast<size_t>(checked_mul(positions, taps * kBytesPerTap));
}

ResizeTaps resize_taps(const ResizeDescriptor& resize, size_t axis, int64_t extent) {
  const ResizeAxis& along = resize.axes[axis];
  const bool nearest = resize.interpolation == Interpolation::Nearest;
  // Antialiasing widens the filter by 1 / scale. A scale below 1 / (2 extent) would have left no output.
  const double widest = 2 * static_cast<double>(extent);
  const double stretch = resize.antialias ? std::max(std::min(1 / along.scale, widest), 1.0) : 1;
  const double reach = static_cast<double>(filter_radius(resize.interpolation)) * stretch;

  ResizeTaps result{.taps = nearest ? 1 : 2 * static_cast<int64_t>(std::ceil(reach))};
  result.indices.reserve(checked_mul(along.size, result.taps));
  result.weights.reserve(result.indices.capacity());
  for (int64_t output = 0; output < along.size; ++output) {
    const double tie_exact = tie_exact_position(resize, along, extent, output);
    const bool inside = tie_exact >= 0 && tie_exact <= static_cast<double>(extent - 1);
    result.outside.push_back(resize.coordinates == CoordinateMode::TfCropAndResize && !inside);
    if (nearest) {
      const auto pixel = static_cast<int64_t>(round_to_pixel(bounded(tie_exact, extent), resize.rounding));
      result.indices.push_back(std::clamp<int64_t>(pixel, 0, extent - 1));
      result.weights.push_back(1);
    } else {
      const auto position = input_position<double>(resize.coordinates, along, extent, output);
      add_filter_taps(resize, bounded(position, extent), stretch, extent, result);
    }
  }
  return result;
}

std::vector<int32_t> integer_weights(const ResizeTaps& taps, int bits) {
  std::vector<int32_t> weights(taps.weights.size());
  for (size_t second = 1; second < weights.size(); second += 2) {
    weights[second] = static_cast<int32_t>(std::llrint(std::ldexp(taps.weights[second], bits)));
    weights[second - 1] = (1 << bits) - weights[second];
  }
  return weights;
}

}  // namespace tercel
