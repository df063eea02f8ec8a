#pragma once

// The file that holds a model's prepared weights: an *entry* of the cache folder. It is a map from keys to *items*,
// which are packed weights and facts about constants.
//
//   "tercel weights 1\n"
//   the items' bytes, each at a multiple of 64
//   the index: an `EntryItem` for each, in the order of their keys
//   an `EntryFooter`
//
// Numbers are little-endian. Nothing is believed until its checksum has been checked: the index's when the file is
// opened, and an item's when that is first wanted. So an item that a session has no use for costs it nothing.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/digest.h"

namespace tercel {

inline constexpr std::string_view kEntryHeader = "tercel weights 1\n";
inline constexpr size_t kItemAlignment = 64;

struct EntryItem {
  Digest key;
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;  ///< The sum of its chunks' `chunk_checksum`.
};

struct EntryFooter {
  uint64_t item_count;
  uint64_t checksum;  ///< `index_checksum`.
};

/// Threads check an item's chunks side by side, and one that has just been read is still in the second-level cache.
inline constexpr size_t kItemChunkBytes = size_t{256} << 10;

inline size_t chunk_count(size_t item_bytes) {
  return (item_bytes + kItemChunkBytes - 1) / kItemChunkBytes;
}

template <typename Byte>
std::span<Byte> chunk_of(std::span<Byte> item, size_t index) {
  const std::span rest = item.subspan(index * kItemChunkBytes);
  return rest.first(std::min(rest.size(), kItemChunkBytes));
}

/// The odd factor makes the sum depend on the chunks' order.
inline uint64_t chunk_checksum(std::span<const std::byte> item, size_t index) {
  return checksum_of(chunk_of(item, index)) * (2 * index + 1);
}

/// It covers the entry's own key, so that another entry which is copied to this one's name counts as damaged.
inline uint64_t index_checksum(const Digest& entry_key, std::span<const EntryItem> index) {
  return Digester().add(entry_key).add(digest_of(std::as_bytes(index))).digest()[0];
}

}  // namespace tercel
