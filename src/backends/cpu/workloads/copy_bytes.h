#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tercel::cpu {

/// memcpy, for a loop that copies many blocks of one size. The common element sizes are inlined, since a call would
/// cost more than the copy.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t size) {
  switch (size) {
    case 1:
      *to = *from;
      break;
    case 2:
      std::memcpy(to, from, 2);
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

/// Calls `loop(size)`, with a size that is a constant if it is one of the common ones.
template <typename Loop>
[[gnu::flatten]] void with_known_size(int64_t size, Loop loop) {
  switch (size) {
    case 1:
      return loop(std::integral_constant<int64_t, 1>());
    case 4:
      return loop(std::integral_constant<int64_t, 4>());
    case 8:
      return loop(std::integral_constant<int64_t, 8>());
    default:
      return loop(size);
  }
}

}  // namespace tercel::cpu
