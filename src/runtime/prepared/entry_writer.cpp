#include "runtime/prepared/entry_writer.h"

#include <algorithm>
#include <array>

namespace tercel {
namespace {

// Linux caches a file in pieces as large as its writes, and maps a piece of this size as one huge page.
constexpr size_t kBytesPerWrite = size_t{2} << 20;

}  // namespace

EntryWriter::EntryWriter(const EntryName& name) : entry_key_(name.key), file_(name.path) {
  unwritten_.reserve(kBytesPerWrite);
  append(std::as_bytes(std::span(kEntryHeader)));
}

void EntryWriter::append(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const std::span part = bytes.first(std::min(bytes.size(), kBytesPerWrite - unwritten_.size()));
    unwritten_.insert(unwritten_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
    if (unwritten_.size() == kBytesPerWrite) {
      file_.append(unwritten_);
      unwritten_.clear();
    }
  }
}

void EntryWriter::add(const Digest& key, std::span<const std::byte> bytes) {
  static constexpr std::array<std::byte, kItemAlignment> kPadding{};
  append(std::span(kPadding).first(-size_ % kItemAlignment));
  EntryItem item{.key = key, .offset = size_, .size = bytes.size(), .checksum = 0};
  for (size_t chunk = 0; chunk < chunk_count(bytes.size()); ++chunk) {
    item.checksum += chunk_checksum(bytes, chunk);
  }
  index_.emplace(key, item);
  append(bytes);
}

void EntryWriter::publish() {
  std::vector<EntryItem> index;
  index.reserve(index_.size());
  for (const auto& [key, item] : index_) {
    index.push_back(item);
  }
  const EntryFooter footer{index.size(), index_checksum(entry_key_, index)};
  append(std::as_bytes(std::span(index)));
  append(std::as_bytes(std::span(&footer, 1)));
  file_.append(unwritten_);
  file_.publish();
}

}  // namespace tercel
