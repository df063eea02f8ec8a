#include "system/pages.h"

#include <new>

#include <malloc.h>
#include <windows.h>

namespace tercel {

size_t page_bytes() {
  return 4096;  // On every x86-64 system.
}

std::byte* map_pages(size_t bytes) {
  void* mapping = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (mapping == nullptr) {
    throw std::bad_alloc();
  }
  return static_cast<std::byte*>(mapping);
}

// Windows never overcommits, and gives large pages only to a program with the privilege to lock them.

std::byte* map_sparse_pages(size_t bytes) {
  return map_pages(bytes);
}

std::byte* map_pages_to_fill(size_t bytes) {
  return map_pages(bytes);
}

void prefer_huge_pages(std::span<std::byte> /*part*/) {}

// Addresses are released only all together, but their memory can go before that.
void shrink_mapping(std::span<std::byte> mapping, size_t kept_bytes) {
  if (kept_bytes < mapping.size()) {
    VirtualFree(mapping.data() + kept_bytes, mapping.size() - kept_bytes, MEM_DECOMMIT);
  }
}

void unmap_pages(std::byte* start, size_t bytes) {
  if (bytes != 0) {
    VirtualFree(start, 0, MEM_RELEASE);
  }
}

void discard_pages(std::span<std::byte> part) {
  const std::span pages = whole_pages_in(part);
  MEMORY_BASIC_INFORMATION region{};
  if (pages.empty() || VirtualQuery(pages.data(), &region, sizeof region) == 0) {
    return;
  }
  if (region.Type == MEM_PRIVATE) {
    VirtualAlloc(pages.data(), pages.size(), MEM_RESET, PAGE_READWRITE);
  }
  VirtualUnlock(pages.data(), pages.size());  // For pages that are not locked, this takes them from the working set.
}

void discard_free_heap_pages() {
  _heapmin();
}

}  // namespace tercel
