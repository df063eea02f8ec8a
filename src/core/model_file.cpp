#include "core/model_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "core/memory_meter.h"
#include "core/page_hashes.h"
#include "system/open_file.h"
#include "system/pages.h"
#include "system/paths.h"

namespace tercel {
namespace {

std::shared_ptr<std::byte> sparse_memory(size_t bytes) {
  return {map_sparse_pages(bytes), [bytes](std::byte* start) { unmap_pages(start, bytes); }};
}

}  // namespace

/// A forked child shares the file with its parent. That is safe, since both write the same bytes to the same places.
struct ModelFile::Backup {
  LongMutex mutex;
  std::unique_ptr<const OpenFile> file;  // Made for the first page.
  std::atomic<size_t> size = 0;
};

ModelFile::ModelFile(const std::filesystem::path& path)
    : file_(std::make_unique<OpenFile>(path)),
      size_(file_->size()),
      page_states_(pages_in(size_)),
      backup_(std::make_shared<Backup>()) {
  std::error_code no_working_folder;
  path_ = std::filesystem::absolute(path, no_working_folder);
  path_ = no_working_folder ? path : path_;
  backup_->size = pages_in(size_) * kHashedPage;
  page_hashes_ = hash_pages(*file_, size_);
  // Some models have a file for each of thousands of tensors. A file that may not stay open is kept in memory.
  if (!OpenFile::are_few()) {
    peek({0, size_});
    file_.reset();
  }
}

ModelFile::ModelFile(std::span<const std::byte> bytes_to_copy)
    : size_(bytes_to_copy.size()),
      page_states_(pages_in(size_)),
      outline_(allocate_aligned(size_)),
      backup_(std::make_shared<Backup>()) {
  std::ranges::copy(bytes_to_copy, outline_.get());
  std::fill(page_states_.begin(), page_states_.end(), PageState::InOutline);
}

ModelFile::ModelFile(std::span<const std::byte> bytes_to_copy, std::map<size_t, std::span<const std::byte>> borrowed)
    : ModelFile(bytes_to_copy) {
  borrowed_ = std::move(borrowed);
  if (!borrowed_.empty() && borrowed_.begin()->first < size_) {
    fail(ErrorKind::InvalidArgument, "a buffer at offset {} lies within the first {} bytes", borrowed_.begin()->first,
         size_);
  }
}

ModelFile::~ModelFile() = default;

size_t ModelFile::size() const {
  return borrowed_.empty() ? size_ : borrowed_.rbegin()->first + borrowed_.rbegin()->second.size();
}

ModelFile::Bytes ModelFile::read_borrowed(FileRange range, size_t alignment) const {
  const auto after = borrowed_.upper_bound(range.offset);
  const auto piece = after != borrowed_.begin() ? std::prev(after) : borrowed_.end();
  if (piece == borrowed_.end() || range.offset - piece->first + range.size > piece->second.size()) {
    invalid("no buffer holds the {} bytes at offset {}", range.size, range.offset);
  }
  const std::span bytes = piece->second.subspan(range.offset - piece->first, range.size);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0) {
    return {Bytes(), bytes.data()};
  }
  std::shared_ptr<std::byte> copy = allocate_aligned(bytes.size());
  std::ranges::copy(bytes, copy.get());
  return copy;
}

/// The pages from `first_page` on that are in one state: at least one, and at most kPagesPerRead.
ModelFile::PageRun ModelFile::run_at(size_t first_page, size_t end_page) const {
  PageRun run{page_states_[first_page], 1};
  while (run.count < std::min(end_page - first_page, kPagesPerRead) &&
         page_states_[first_page + run.count] == run.state) {
    ++run.count;
  }
  return run;
}

/// The file's last page may be short.
size_t ModelFile::bytes_in_pages(size_t first_page, size_t count) const {
  return std::min(count * kHashedPage, size_ - first_page * kHashedPage);
}

/// Reads pages from a copy of the model that starts at `offset` in `file`. False if they are not the original ones.
bool ModelFile::read_unchanged(const OpenFile& file, size_t offset, size_t first_page,
                               std::span<std::byte> target) const {
  bool is_same = file.read(offset + first_page * kHashedPage, target);
  for (size_t page = 0; is_same && page < pages_in(target.size()); ++page) {
    is_same = hash_of_page(target, page) == page_hashes_[first_page + page];
  }
  return is_same;
}

/// `target` holds whole pages, or ends where the file does.
void ModelFile::read_pages(size_t first_page, std::span<std::byte> target) const {
  std::optional<OpenFile> reopened;
  const OpenFile* original = nullptr;
  const size_t end_page = first_page + pages_in(target.size());
  PageRun run;
  for (size_t page = first_page; page < end_page; page += run.count) {
    throw_if_cancelled();
    run = run_at(page, end_page);
    const std::span pages = target.subspan((page - first_page) * kHashedPage, bytes_in_pages(page, run.count));
    if (run.state == PageState::InOutline || run.state == PageState::BackedUpInMemory) {
      const std::byte* copy = (run.state == PageState::InOutline ? outline_ : backup_in_memory_).get();
      std::memcpy(pages.data(), copy + page * kHashedPage, pages.size());
      continue;
    }
    if (run.state == PageState::BackedUpOnDisk && backup_->file->is_still_open() &&
        read_unchanged(*backup_->file, backup_offset_, page, pages)) {
      continue;
    }
    if (original == nullptr) {
      original = file_->is_still_open() ? file_.get() : &reopened.emplace(path_);
    }
    if (!read_unchanged(*original, 0, page, pages)) {
      fail(ErrorKind::File, "{} was written to after it was loaded, and has lost bytes that are needed; load it again",
           quote(to_utf8(path_)));
    }
  }
}

std::span<const std::byte> ModelFile::peek(FileRange range) {
  if (!outline_ && size_ != 0) {
    outline_ = sparse_memory(size_);
  }
  range.offset = std::min(range.offset, size_);
  range.size = std::min(range.size, size_ - range.offset);
  const size_t end_page = range.size == 0 ? 0 : pages_in(range.offset + range.size);
  PageRun run;
  for (size_t page = range.offset / kHashedPage; page < end_page; page += run.count) {
    run = run_at(page, end_page);
    if (run.state != PageState::InOutline) {
      read_pages(page, {outline_.get() + page * kHashedPage, bytes_in_pages(page, run.count)});
      std::fill_n(&page_states_[page], run.count, PageState::InOutline);
    }
  }
  return outline().subspan(range.offset, range.size);
}

void ModelFile::complete_outline(std::vector<FileRange> weights) {
  std::ranges::sort(weights);
  size_t next = 0;
  for (const FileRange& range : weights) {
    if (range.offset <= size_ && range.size <= size_ - range.offset) {
      peek({next, range.offset - std::min(next, range.offset)});
      next = std::max(next, range.offset + range.size);
    }
  }
  peek({next, size_});
}

FileRange ModelFile::range_of(std::span<const std::byte> part) const {
  return part.empty() ? FileRange() : FileRange{static_cast<size_t>(part.data() - outline_.get()), part.size()};
}

bool ModelFile::is_in_outline(FileRange range) const {
  const auto page = [&](size_t index) { return page_states_.begin() + static_cast<ptrdiff_t>(index); };
  return outline_ && range.offset + range.size <= size_ &&
         std::all_of(page(range.offset / kHashedPage), page(pages_in(range.offset + range.size)),
                     [](PageState state) { return state == PageState::InOutline; });
}

ModelFile::Bytes ModelFile::read(FileRange range, size_t alignment) const {
  if (range.offset + range.size > size_) {
    return read_borrowed(range, alignment);
  }
  if (is_in_outline(range) && range.offset % alignment == 0) {
    return {outline_, outline_.get() + range.offset};
  }
  std::shared_ptr<std::byte> bytes = allocate_aligned(range.size);
  std::array<std::byte, kHashedPage> whole_page;
  const size_t end = range.offset + range.size;
  for (size_t offset = range.offset, count = 0; offset < end; offset += count) {
    std::byte* target = bytes.get() + (offset - range.offset);
    const size_t page = offset / kHashedPage;
    const size_t skipped = offset % kHashedPage;
    count = std::min(kHashedPage - skipped, end - offset);
    if (count < kHashedPage) {  // Only a whole page can be checked.
      read_pages(page, std::span(whole_page).first(bytes_in_pages(page, 1)));
      std::memcpy(target, whole_page.data() + skipped, count);
    } else {
      count = (end - offset) / kHashedPage * kHashedPage;
      read_pages(page, {target, count});
    }
  }
  count_as_read(range);
  return bytes;
}

void ModelFile::count_as_read(FileRange range) const {
  const size_t end_page = std::min(range.offset + range.size, size_) / kHashedPage;
  for (size_t page = pages_in(range.offset); page < end_page; ++page) {
    PageState unread = PageState::Unread;
    page_states_[page].compare_exchange_strong(unread, PageState::Read);
  }
}

Digest ModelFile::digest(FileRange range) const {
  if (range.offset + range.size > size_) {
    return digest_of({read_borrowed(range, 1).get(), range.size});
  }
  std::vector<uint64_t> hashes(pages_in(range.offset + range.size) - range.offset / kHashedPage);
  size_t page = range.offset / kHashedPage;
  for (uint64_t& hash : hashes) {
    // A model that was loaded from memory cannot change, and so was not hashed.
    hash = page_hashes_.empty() ? hash_of_page(outline(), page) : page_hashes_[page];
    ++page;
  }
  return Digester()
      .add(digest_of(std::as_bytes(std::span(hashes))))
      .add(range.offset % kHashedPage)
      .add(range.size)
      .digest();
}

Digest ModelFile::digest() const {
  Digester all;
  all.add(digest({0, size_}));
  for (const auto& file : external_data()) {
    all.add(file->digest());
  }
  return all.digest();
}

std::vector<std::shared_ptr<const ModelFile>> ModelFile::external_data() const {
  const std::lock_guard lock(mutex_);
  return external_data_;
}

std::shared_ptr<const ModelFile> ModelFile::open_external_data(const std::filesystem::path& path) const {
  auto data = std::make_shared<ModelFile>(path);
  data->backup_offset_ = backup_->size.fetch_add(data->backup_->size);
  data->backup_ = backup_;
  const std::lock_guard lock(mutex_);
  return external_data_.emplace_back(std::move(data));
}

/// With the backup's mutex held. False if there is no room for the pages.
bool ModelFile::store_in_backup(size_t first_page, std::span<const std::byte> pages) const {
  // The pages where two tensors meet never count as read, and are not worth a file.
  const bool is_small = pages.size() <= 2 * kHashedPage && !backup_->file && !current_meter();
  if (!is_small && !backup_->file) {
    backup_->file = OpenFile::temporary();
  }
  const size_t offset = first_page * kHashedPage;
  const bool is_on_disk = backup_->file && backup_->file->write(backup_offset_ + offset, pages);
  if (!is_on_disk) {
    if (current_meter()) {
      return false;
    }
    if (!backup_in_memory_) {
      const ForkGuard guard;
      backup_in_memory_ = sparse_memory(size_);
    }
    std::ranges::copy(pages, backup_in_memory_.get() + offset);
  }
  std::fill_n(&page_states_[first_page], pages_in(pages.size()),
              is_on_disk ? PageState::BackedUpOnDisk : PageState::BackedUpInMemory);
  return true;
}

bool ModelFile::back_up_pages(size_t first_page, size_t end_page, BackupScope scope) const {
  const std::lock_guard lock(backup_->mutex);
  std::vector<std::byte> buffer;
  PageRun run;
  for (size_t page = first_page; page < end_page; page += run.count) {
    run = run_at(page, end_page);
    if (run.state != PageState::Unread && (run.state != PageState::Read || scope != BackupScope::AllWeights)) {
      continue;
    }
    buffer.resize(bytes_in_pages(page, run.count));
    try {
      read_pages(page, buffer);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::File) {
        throw;
      }
      return false;
    }
    if (!store_in_backup(page, buffer)) {
      break;
    }
  }
  return true;
}

bool ModelFile::back_up(FileRange range) const {
  return range.offset + range.size > size_ ||
         back_up_pages(range.offset / kHashedPage, pages_in(range.offset + range.size), BackupScope::AllWeights);
}

void ModelFile::back_up(BackupScope scope) const {
  if (scope == BackupScope::Nothing) {
    return;
  }
  back_up_pages(0, pages_in(size_), scope);
  for (const auto& file : external_data()) {
    file->back_up(scope);
  }
}

}  // namespace tercel
