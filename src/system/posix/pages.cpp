#include "system/pages.h"

#include <new>

#include <sys/mman.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace tercel {
namespace {

std::byte* map_zeros(size_t bytes, int flags) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return static_cast<std::byte*>(mapping);
}

}  // namespace

size_t page_bytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

std::byte* map_pages(size_t bytes) {
  return map_zeros(bytes, 0);
}

std::byte* map_sparse_pages(size_t bytes) {
  std::byte* start = map_zeros(bytes, MAP_NORESERVE);
#ifdef MADV_NOHUGEPAGE
  madvise(start, bytes, MADV_NOHUGEPAGE);
#endif
  return start;
}

std::byte* map_pages_to_fill(size_t bytes) {
  if (bytes < kLargePage) {
    return map_pages(bytes);
  }
  std::byte* mapping = map_pages(bytes + kLargePage);
  const size_t before = bytes_to_boundary(mapping, kLargePage);
  std::byte* start = mapping + before;
  unmap_pages(mapping, before);
  unmap_pages(start + bytes + bytes_to_boundary(start + bytes, page_bytes()), kLargePage - before);
  prefer_huge_pages({start, bytes});
  return start;
}

void prefer_huge_pages([[maybe_unused]] std::span<std::byte> part) {
#ifdef MADV_HUGEPAGE
  madvise(part.data(), part.size(), MADV_HUGEPAGE);
#endif
}

void shrink_mapping(std::span<std::byte> mapping, size_t kept_bytes) {
  unmap_pages(mapping.data() + kept_bytes, mapping.size() - kept_bytes);
}

void unmap_pages(std::byte* start, size_t bytes) {
  if (bytes != 0) {
    munmap(start, bytes);
  }
}

void discard_pages(std::span<std::byte> part) {
  const std::span pages = whole_pages_in(part);
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

void discard_free_heap_pages() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace tercel
