#pragma once

// DynamicQuantize's scale and zero point, for the kernels that do not go through its decomposition.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/element_types.h"

namespace tercel {

/// The least and the greatest of 0 and some numbers. Both are NaN if one of those is.
struct FloatBounds {
  float low = 0;
  float high = 0;

  void include(float number) {
    low = number < low || std::isnan(number) ? number : low;
    high = number > high || std::isnan(number) ? number : high;
  }
};

struct DynamicRange {
  explicit DynamicRange(FloatBounds bounds)
      : scale(bounds.high == bounds.low ? 1 : (bounds.high - bounds.low) / 255),
        zero_point(convert<uint8_t>(std::nearbyint(-(bounds.low / scale)))) {}

  /// A range of denormals can have the scale 0. The smallest normal number stands in, so that 0 gives the zero point.
  float divisor() const { return scale == 0 ? std::numeric_limits<float>::min() : scale; }

  int32_t quantize(float x) const {
    return convert<uint8_t>(std::nearbyint(x / divisor()) + static_cast<float>(zero_point));
  }

  float scale;
  int32_t zero_point;
};

}  // namespace tercel
