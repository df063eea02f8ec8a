#pragma once

#include <cstdint>
#include <string>

#include "core/errors.h"
#include "core/limits.h"

namespace tercel {

/// The gathers and scatters count a negative index from the end. For a format that does not, And with this mask puts
/// such an index out of range, in a place from which the message can tell what it was.
inline constexpr int64_t kForwardIndexMask = 0x5FFF'FFFF'FFFF'FFFF;

inline std::string index_out_of_range(int64_t index, size_t axis, int64_t extent) {
  const bool was_negative = index <= kForwardIndexMask && index > kForwardIndexMask - kMaxElements;
  return text("index {} is out of range for axis {}, whose extent is {}",
              was_negative ? index | ~kForwardIndexMask : index, axis, extent);
}

}  // namespace tercel
