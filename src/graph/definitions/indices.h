#pragma once

#include <cstdint>
#include <string>

#include "core/errors.h"
#include "core/limits.h"

namespace tercel {

/// The gathers and scatters count a negative index from the end, as ONNX does. Where a format forbids negative indices,
/// its importer ANDs them with this mask. A negative one then becomes huge and fails the range check, and the error
/// message can still recover its value.
inline constexpr int64_t kForwardIndexMask = 0x5FFF'FFFF'FFFF'FFFF;

inline std::string index_out_of_range(int64_t index, size_t axis, int64_t extent) {
  const bool was_negative = index <= kForwardIndexMask && index > kForwardIndexMask - kMaxElements;
  return text("index {} is out of range for axis {}, whose extent is {}",
              was_negative ? index | ~kForwardIndexMask : index, axis, extent);
}

}  // namespace tercel
