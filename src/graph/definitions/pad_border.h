#pragma once

#include <cstdint>

#include "tercel/sdk/descriptors/movement.h"

namespace tercel {

/// The element that a border repeats at `position`, for any mode but Constant.
int64_t border_source(PadMode mode, int64_t position, int64_t extent);

}  // namespace tercel
