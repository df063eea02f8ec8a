#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tercel {

inline constexpr size_t kLargePage = size_t{2} << 20;

// The sanitizer can watch only the heap.
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
inline constexpr bool kUsesOnlyTheHeap = true;
#else
inline constexpr bool kUsesOnlyTheHeap = false;
#endif

inline size_t bytes_to_boundary(const std::byte* address, size_t boundary) {
  return -reinterpret_cast<uintptr_t>(address) % boundary;
}

size_t page_bytes();

/// Zeros, straight from the system. A page takes memory only once it is written. Throws `std::bad_alloc`.
std::byte* map_pages(size_t bytes);

/// The same, for memory of which little will be written: never on large pages, and not set aside in advance.
std::byte* map_sparse_pages(size_t bytes);

/// The same, for memory that will all be written soon: on large pages where they fit, which come several times faster.
std::byte* map_pages_to_fill(size_t bytes);

void unmap_pages(std::byte* start, size_t bytes);

/// Gives the system the pages that lie wholly in `part`. They stay usable, and their content is lost.
void discard_pages(std::span<std::byte> part);

/// Gives the system the pages that malloc holds and nobody uses.
void discard_free_heap_pages();

}  // namespace tercel
