#include "core/pages.h"

#include <algorithm>
#include <new>

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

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
  madvise(start, bytes, MADV_NOHUGEPAGE);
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
  madvise(start, bytes, MADV_HUGEPAGE);  // A hint, which may be ignored.
  return start;
}

void unmap_pages(std::byte* start, size_t bytes) {
  if (bytes != 0) {
    munmap(start, bytes);
  }
}

void discard_pages(std::span<std::byte> part) {
  const size_t page = page_bytes();
  const std::span pages = part.subspan(std::min(bytes_to_boundary(part.data(), page), part.size()));
  madvise(pages.data(), pages.size() / page * page, MADV_DONTNEED);
}

void discard_free_heap_pages() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace tercel
