#pragma once

#include <cstddef>
#include <memory>

namespace tercel {

inline constexpr size_t kCacheLine = 64;

/// Uninitialised memory that starts on a cache line. Throws `std::bad_alloc`.
std::shared_ptr<std::byte> allocate_aligned(size_t bytes);

}  // namespace tercel
