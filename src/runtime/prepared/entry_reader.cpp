#include "runtime/prepared/entry_reader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "tercel/error.h"

namespace tercel {
namespace {

// Far more than any model has. It bounds what a damaged footer can make the reader allocate.
constexpr size_t kMostItems = size_t{1} << 18;

bool try_to_read(const OpenFile& file, size_t offset, std::span<std::byte> target) {
  try {
    return file.read(offset, target);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::unique_ptr<EntryReader> EntryReader::open(const EntryName& name) {
  try {
    std::unique_ptr<EntryReader> reader(new EntryReader(name.path));
    return reader->read_index(name.key) ? std::move(reader) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

bool EntryReader::read_index(const Digest& entry_key) {
  std::array<char, kEntryHeader.size()> header{};
  EntryFooter footer{};
  const size_t size = file_.size();
  if (size < sizeof header + sizeof footer || !file_.read(0, std::as_writable_bytes(std::span(header))) ||
      std::string_view(header.data(), header.size()) != kEntryHeader) {
    return false;
  }
  const size_t index_end = size - sizeof footer;
  if (!file_.read(index_end, std::as_writable_bytes(std::span(&footer, 1))) ||
      footer.item_count > std::min(kMostItems, index_end / sizeof(EntryItem))) {
    return false;
  }
  index_.resize(footer.item_count);
  const size_t index_start = index_end - index_.size() * sizeof(EntryItem);
  const auto is_in_file = [&](const EntryItem& item) {
    return item.offset % kItemAlignment == 0 && item.offset <= index_start && item.size <= index_start - item.offset;
  };
  return file_.read(index_start, std::as_writable_bytes(std::span(index_))) &&
         index_checksum(entry_key, index_) == footer.checksum && std::ranges::all_of(index_, is_in_file) &&
         std::ranges::is_sorted(index_, {}, &EntryItem::key);
}

const EntryItem* EntryReader::find(const Digest& key, size_t size) const {
  const auto found = std::ranges::lower_bound(index_, key, {}, &EntryItem::key);
  return found != index_.end() && found->key == key && found->size == size ? &*found : nullptr;
}

bool EntryReader::read(const EntryItem& item, std::span<std::byte> target, IScheduler& scheduler) const {
  if (!file_.is_still_open()) {
    return false;
  }
  std::atomic<uint64_t> sum = 0;
  std::atomic<bool> is_whole = true;
  scheduler.parallel_for(static_cast<int64_t>(chunk_count(target.size())), [&](int64_t task, int /*thread*/) {
    const auto chunk = static_cast<size_t>(task);
    if (try_to_read(file_, item.offset + chunk * kItemChunkBytes, chunk_of(target, chunk))) {
      sum += chunk_checksum(target, chunk);
    } else {
      is_whole = false;
    }
  });
  return is_whole && sum == item.checksum;
}

}  // namespace tercel
