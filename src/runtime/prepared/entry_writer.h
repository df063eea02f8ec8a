#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "runtime/prepared/entry_format.h"
#include "runtime/prepared/entry_keys.h"
#include "system/draft_file.h"

namespace tercel {

/// Writes an entry, which takes the place of any other only in `publish`. Throws `std::system_error` if it cannot.
class EntryWriter {
 public:
  explicit EntryWriter(const EntryName& name);

  bool contains(const Digest& key) const { return index_.contains(key); }

  /// The key must be new.
  void add(const Digest& key, std::span<const std::byte> bytes);

  void publish();

 private:
  void append(std::span<const std::byte> bytes);

  Digest entry_key_;
  DraftFile file_;
  std::vector<std::byte> unwritten_;
  size_t size_ = 0;
  std::map<Digest, EntryItem> index_;
};

}  // namespace tercel
