#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tercel::cpu {

/// memcpy, for a loop that copies many blocks of one size. The common element sizes are inlined, since a call would
/// cost more than the copy.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t size) {
  switch (size) {
    case 1:
      *to = *from;
      break;
    case 4:
      std::memcpy(to, from, 4);
      break;
    case 8:
      std::memcpy(to, from, 8);
      break;
    default:
      std::memcpy(to, from, static_cast<size_t>(size));
  }
}

}  // namespace tercel::cpu
