#include "graph/definitions/pad_border.h"

#include <algorithm>

namespace tercel {
namespace {

int64_t floor_mod(int64_t value, int64_t period) {
  return (value % period + period) % period;
}

}  // namespace

int64_t border_source(PadMode mode, int64_t position, int64_t extent) {
  switch (mode) {
    case PadMode::Reflect: {
      const int64_t period = std::max<int64_t>(2 * extent - 2, 1);
      const int64_t phase = floor_mod(position, period);
      return phase < extent ? phase : period - phase;
    }
    case PadMode::Symmetric: {
      const int64_t phase = floor_mod(position, 2 * extent);
      return phase < extent ? phase : 2 * extent - 1 - phase;
    }
    case PadMode::Wrap:
      return floor_mod(position, extent);
    default:
      return std::clamp<int64_t>(position, 0, extent - 1);
  }
}

}  // namespace tercel
