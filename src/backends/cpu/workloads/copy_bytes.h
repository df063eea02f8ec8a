#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tercel::cpu {

/// For a loop that copies many pieces of one size. A call to the library would cost more than a single element does.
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
