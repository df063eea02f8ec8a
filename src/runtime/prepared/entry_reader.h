#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/prepared/entry_format.h"
#include "runtime/prepared/entry_keys.h"
#include "system/open_file.h"
#include "tercel/sdk/scheduler.h"

namespace tercel {

/// An entry's index, and checked copies of its items. The file may change at any moment: that only makes reads fail.
class EntryReader {
 public:
  /// Null if the file is missing, unreadable, of another format, or has a damaged index.
  static std::unique_ptr<EntryReader> open(const EntryName& name);

  /// In the order of their keys.
  std::span<const EntryItem> items() const { return index_; }

  /// Null unless there is an item with this key and size.
  const EntryItem* find(const Digest& key, size_t size) const;

  /// Fills `target`, which has the item's size. False if the bytes are not those that were saved.
  bool read(const EntryItem& item, std::span<std::byte> target, IScheduler& scheduler) const;

 private:
  explicit EntryReader(const std::filesystem::path& path) : file_(path) {}

  bool read_index(const Digest& entry_key);

  OpenFile file_;
  std::vector<EntryItem> index_;
};

}  // namespace tercel
