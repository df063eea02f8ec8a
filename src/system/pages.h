#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tercel {

/// A transparent huge page.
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

inline std::span<std::byte> whole_pages_in(std::span<std::byte> part) {
  const size_t page = page_bytes();
  const std::span rest = part.subspan(std::min(bytes_to_boundary(part.data(), page), part.size()));
  return rest.first(rest.size() / page * page);
}

/// An anonymous mapping, full of zeros. A page takes memory only once it is written. Throws `std::bad_alloc`.
std::byte* map_pages(size_t bytes);

/// The same, for memory of which little will be written: never on huge pages, and with no swap space reserved.
std::byte* map_sparse_pages(size_t bytes);

/// The same, for memory that will all be written soon: on huge pages where they fit, which take far fewer page faults.
std::byte* map_pages_to_fill(size_t bytes);

/// A hint, which may be ignored. `part` starts on a page.
void prefer_huge_pages(std::span<std::byte> part);

/// Unmaps all of a mapping but its first `kept_bytes`, which are whole pages, and at least one.
void shrink_mapping(std::span<std::byte> mapping, size_t kept_bytes);

/// All that is left of one mapping, or nothing.
void unmap_pages(std::byte* start, size_t bytes);

/// Gives the system the pages that lie wholly in `part` (MADV_DONTNEED). They stay usable. Their content may be lost,
/// unless they are a shared mapping of a file.
void discard_pages(std::span<std::byte> part);

/// Gives the system the pages that malloc holds and nobody uses.
void discard_free_heap_pages();

}  // namespace tercel
