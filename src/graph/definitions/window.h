#pragma once

#include <array>
#include <cstdint>

#include "tercel/sdk/descriptors/layers.h"

namespace tercel {

/// Throws unless the kernel, stride and dilation are positive, and every field is of a sane size.
void check_window_axis(const WindowAxis& axis);

/// SAME padding: sets the pads so that there are ceil(extent / stride) outputs. If their total is odd, the extra pixel
/// goes at the end (ONNX's SAME_UPPER, and TensorFlow), or otherwise at the start (SAME_LOWER).
void pad_same(WindowAxis& axis, int64_t extent, bool odd_pixel_last = true);

/// How many places the window takes along each axis of the image.
inline Shape window_places(const Col2ImDescriptor& fold) {
  Shape places;
  for (size_t axis = 0; axis < fold.window.size(); ++axis) {
    const WindowAxis& along = fold.window[axis];
    places.push_back((along.pad_before + fold.image[axis] + along.pad_after - along.span()) / along.stride + 1);
  }
  return places;
}

/// A convolution or pooling of any spatial rank, seen as a 3-D one by adding leading axes of extent 1.
struct WindowGeometry {
  WindowGeometry(const Window& window, const Shape& input_shape, const Shape& output_shape);

  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t input_pixels() const { return input[0] * input[1] * input[2]; }
  int64_t output_pixels() const { return output[0] * output[1] * output[2]; }

  int64_t batch;
  int64_t input_channels;
  int64_t output_channels;
  std::array<WindowAxis, 3> axes{};  // Depth, height, width.
  std::array<int64_t, 3> input{1, 1, 1};
  std::array<int64_t, 3> output{1, 1, 1};
};

}  // namespace tercel
