#pragma once

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/quantization.h"

namespace tercel {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// The input position of output x, with the meanings of ONNX's `coordinate_transformation_mode`.
enum class CoordinateMode : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNearest,  ///< (x + 0.5) / scale
  TfCropAndResize,
};

enum class NearestRounding : uint8_t { HalfDown, HalfUp, Floor, Ceil };

struct ResizeAxis {
  int64_t size = 1;     ///< The output's extent.
  double scale = 1;     ///< Places the samples. It need not be the ratio of the extents, which were rounded.
  float roi_start = 0;  ///< For TfCropAndResize, as a share of the input.
  float roi_end = 1;

  bool operator==(const ResizeAxis&) const = default;
};

/// x -> x resampled along each axis in turn, as ONNX's Resize. An axis that keeps its extent, with scale 1 and the
/// whole region, is left alone. Nearest takes any type, and the others floats.
struct ResizeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Resize";
  using Queue = struct ResizeQueueDescriptor;

  PerAxis<ResizeAxis> axes = {};  ///< One for each axis of x.
  Interpolation interpolation = Interpolation::Nearest;
  CoordinateMode coordinates = CoordinateMode::HalfPixel;
  NearestRounding rounding = NearestRounding::HalfDown;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = -0.75F;
  float extrapolation_value = 0;
  std::optional<IntegerArithmetic> quantized = {};  ///< For Linear along up to two axes, without antialias or crop.

  bool operator==(const ResizeDescriptor&) const = default;
};

enum class GridPadding : uint8_t { Zeros, Border, Reflection };

/// x [N, spatial..., C], grid [N, output..., spatial rank] -> [N, output..., C], as ONNX's GridSample: positions run
/// from -1 to 1, innermost axis first.
struct GridSampleDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "GridSample";
  using Queue = struct GridSampleQueueDescriptor;

  Interpolation interpolation = Interpolation::Linear;
  GridPadding padding = GridPadding::Zeros;
  bool align_corners = false;

  bool operator==(const GridSampleDescriptor&) const = default;
};

/// x [N, H, W, C], boxes [R, 4] as x1 y1 x2 y2, int64 images [R] -> [R, height, width, C], as ONNX's RoiAlign.
struct RoiAlignDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "RoiAlign";
  using Queue = struct RoiAlignQueueDescriptor;

  int64_t height = 1;
  int64_t width = 1;
  int64_t sampling_ratio = 0;  ///< Samples per bin and axis; 0 takes the size of the bin, rounded up.
  float spatial_scale = 1;
  bool half_pixel = true;
  bool take_max = false;

  bool operator==(const RoiAlignDescriptor&) const = default;
};

/// boxes [B, M, 4], scores [B, classes, M], scalar IoU threshold, [scalar score threshold] -> int64
/// [B * classes * min(max_per_class, M), 3] and an int64 scalar n, on float32, as ONNX's NonMaxSuppression. The first n
/// rows are (batch, class, box), and the other rows are zero.
struct NonMaxSuppressionDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "NonMaxSuppression";
  using Queue = struct NonMaxSuppressionQueueDescriptor;

  int64_t max_per_class = 0;
  bool centre_boxes = false;  ///< x y width height, in place of two opposite corners.

  bool operator==(const NonMaxSuppressionDescriptor&) const = default;
};

}  // namespace tercel
