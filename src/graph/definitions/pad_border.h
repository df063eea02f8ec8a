#pragma once

#include <cstdint>

#include "tercel/sdk/descriptors/movement.h"

namespace tercel {

/// The input index that padding copies to `position`, which may lie outside [0, extent). For any mode but Constant.
/// Before "abc", Reflect gives "cb|abc", Symmetric "ba|abc", Wrap "bc|abc" and Edge "aa|abc".
int64_t border_source(PadMode mode, int64_t position, int64_t extent);

}  // namespace tercel
