#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tercel {

class OpenFile;

inline constexpr size_t kHashedPage = 4096;

/// Pages are read this many at a time, so that they are hashed while they are still in the second-level cache.
inline constexpr size_t kPagesPerRead = 64;

/// So many threads that read a file are enough to saturate the memory of most machines.
inline constexpr int kMostReaders = 4;

inline size_t pages_in(size_t bytes) {
  return (bytes + kHashedPage - 1) / kHashedPage;
}

/// The last page may be short.
uint64_t hash_of_page(std::span<const std::byte> pages, size_t index);

/// Of each page in the file's first `size` bytes. Throws ErrorKind::File if they cannot be read.
std::vector<uint64_t> hash_pages(const OpenFile& file, size_t size);

}  // namespace tercel
