#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/limits.h"
#include "formats/tflite/operators.h"
#include "graph/definitions/resize_taps.h"

namespace tercel::tflite {
namespace {

/// A Resize of the image in input 0 to the height and width in input 1.
ResizeDescriptor resize_to_size(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  const std::vector<int64_t> size = resolve_exactly(b, node.input(1), 2);
  ResizeDescriptor resize{.axes = {{.size = x.extent(0)}, {}, {}, {.size = x.extent(3)}}};
  for (const int64_t axis : {1, 2}) {
    const int64_t extent = size[axis - 1];
    if (extent < 1 || extent > kMaxResizedExtent || x.extent(axis) == 0) {
      invalid("cannot resize {} to {} by {}: extents run from 1 to the limit of {}", to_string(x.shape()), size[0],
              size[1], kMaxResizedExtent);
    }
    resize.axes[axis] = {.size = extent, .scale = static_cast<double>(extent) / static_cast<double>(x.extent(axis))};
  }
  return resize;
}

CoordinateMode coordinate_mode(bool align_corners, bool half_pixel, CoordinateMode half_pixel_mode) {
  if (align_corners) {
    return CoordinateMode::AlignCorners;
  }
  return half_pixel ? half_pixel_mode : CoordinateMode::Asymmetric;
}

Value import_resize_bilinear(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::ResizeBilinearOptions>();
  if (options.align_corners() && options.half_pixel_centers()) {
    invalid("align_corners and half_pixel_centers are both set, but at most one may be");
  }
  ResizeDescriptor resize = resize_to_size(b, node);
  resize.interpolation = Interpolation::Linear;
  resize.coordinates =
      coordinate_mode(options.align_corners(), options.half_pixel_centers(), CoordinateMode::HalfPixel);
  return b.apply(resize, {node.input(0)});
}

/// The pixels that LiteRT picks along an axis. It computes in float32, whose rounding decides the ties.
std::vector<int64_t> nearest_pixels(const schema::ResizeNearestNeighborOptions& options, int64_t from, int64_t to) {
  const int64_t corner = options.align_corners() && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - corner) / static_cast<float>(to - corner);
  const float offset = options.half_pixel_centers() ? 0.5F : 0.0F;
  std::vector<int64_t> pixels(to);
  for (int64_t index = 0; index < to; ++index) {
    const float position = (static_cast<float>(index) + offset) * scale;
    pixels[index] = std::min(static_cast<int64_t>(options.align_corners() ? std::round(position) : position), from - 1);
  }
  return pixels;
}

Value import_resize_nearest(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::ResizeNearestNeighborOptions>();
  ResizeDescriptor resize = resize_to_size(b, node);
  resize.coordinates =
      coordinate_mode(options.align_corners(), options.half_pixel_centers(), CoordinateMode::TfHalfPixelForNearest);
  resize.rounding = options.align_corners() ? NearestRounding::HalfUp : NearestRounding::Floor;

  // Along an axis where Resize would pick other pixels, they are gathered.
  Value x = node.input(0);
  bool resizes = false;
  for (const int64_t axis : {1, 2}) {
    const int64_t extent = x.extent(axis);
    const std::vector<int64_t> pixels = nearest_pixels(options, extent, resize.axes[axis].size);
    if (pixels != resize_taps(resize, axis, extent).indices) {
      x = b.gather(x, b.integers(pixels), axis);
      resize.axes[axis].scale = 1;
    }
    resizes = resizes || is_resized(resize, axis, x.extent(axis));
  }
  return resizes ? b.apply(resize, {x}) : x;
}

constexpr OperatorImporter kResizeImporters[] = {
    {Code::RESIZE_BILINEAR, import_resize_bilinear, reads<schema::ResizeBilinearOptions>(2), Scales::Shared},
    {Code::RESIZE_NEAREST_NEIGHBOR, import_resize_nearest, reads<schema::ResizeNearestNeighborOptions>(2),
     Scales::Ignored},
};

}  // namespace

Family resize_operators() {
  return kResizeImporters;
}

}  // namespace tercel::tflite
