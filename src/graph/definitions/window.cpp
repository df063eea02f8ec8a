#include "graph/definitions/window.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/limits.h"

namespace tercel {

void check_window_axis(const WindowAxis& axis) {
  const auto within = [](int64_t value, int64_t least) { return value >= least && value <= kMaxWindowField; };
  if (!within(axis.kernel, 1) || !within(axis.stride, 1) || !within(axis.dilation, 1)) {
    invalid("kernel {}, stride {} and dilation {} must each be from 1 to the limit of {}", axis.kernel, axis.stride,
            axis.dilation, kMaxWindowField);
  }
  if (!within(axis.pad_before, -kMaxWindowField) || !within(axis.pad_after, -kMaxWindowField)) {
    invalid("the pads {} and {} pass the limit of {}", axis.pad_before, axis.pad_after, kMaxWindowField);
  }
}

void pad_same(WindowAxis& axis, int64_t extent, bool odd_pixel_last) {
  check_window_axis(axis);
  const int64_t total = std::max<int64_t>((ceil_div(extent, axis.stride) - 1) * axis.stride + axis.span() - extent, 0);
  axis.pad_before = odd_pixel_last ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

WindowGeometry::WindowGeometry(const Window& window, const Shape& input_shape, const Shape& output_shape)
    : batch(input_shape.front()), input_channels(input_shape.back()), output_channels(output_shape.back()) {
  const size_t skipped = axes.size() - window.size();
  for (size_t axis = 0; axis < window.size(); ++axis) {
    axes[skipped + axis] = window[axis];
    input[skipped + axis] = input_shape[1 + axis];
    output[skipped + axis] = output_shape[1 + axis];
  }
}

}  // namespace tercel
