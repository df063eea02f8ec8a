#include "core/model_file.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "core/pages.h"

namespace tercel {
namespace {

constexpr size_t kHashedPage = 4096;

// Read at a time. It is hashed while it is still in the second-level cache.
constexpr size_t kReadStep = size_t{64} << 10;

std::atomic<size_t> held_descriptors = 0;

[[noreturn]] void fail_with_errno() {
  fail(ErrorKind::File, "cannot read the file: {}", std::generic_category().message(errno));
}

size_t pages_in(size_t bytes) {
  return (bytes + kHashedPage - 1) / kHashedPage;
}

size_t hash_of_page(std::span<const std::byte> pages, size_t index) {
  const std::string_view all(reinterpret_cast<const char*>(pages.data()), pages.size());
  return std::hash<std::string_view>()(all.substr(index * kHashedPage, kHashedPage));
}

/// Some models have a file for each of thousands of tensors, and must leave the process most of its descriptors. A file
/// that may not stay open is kept in memory.
bool may_hold_a_descriptor() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && held_descriptors <= limit.rlim_cur / 4;
}

}  // namespace

/// It goes on reading the same file when that is deleted, or another is renamed over it. A daemon may close all its
/// descriptors, and then give this number to a file of its own, so the number is trusted only while the inode is ours.
class ModelFile::Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const std::filesystem::path& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) {
      fail_with_errno();
    }
    identity_ = identity();
    ++held_descriptors;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  ~Descriptor() {
    if (is_still_open()) {
      close(number_);
    }
    --held_descriptors;
  }

  bool is_still_open() const { return identity() == identity_; }

  size_t size_of_regular_file() const {
    struct stat status {};
    if (fstat(number_, &status) != 0) {
      fail_with_errno();
    }
    if (!S_ISREG(status.st_mode)) {
      fail(ErrorKind::File, "this is a {}, and a regular file is needed",
           S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    }
    return static_cast<size_t>(status.st_size);
  }

  /// False if the file ends first.
  bool read(size_t offset, std::span<std::byte> target) const {
    for (size_t done = 0; done < target.size();) {
      const ssize_t count =
          pread(number_, target.data() + done, target.size() - done, static_cast<off_t>(offset + done));
      if (count == 0) {
        return false;
      }
      if (count < 0 && errno != EINTR) {
        fail_with_errno();
      }
      done += static_cast<size_t>(std::max<ssize_t>(count, 0));
    }
    return true;
  }

 private:
  using Identity = std::optional<std::pair<dev_t, ino_t>>;

  Identity identity() const {
    struct stat status {};
    return fstat(number_, &status) == 0 ? Identity({status.st_dev, status.st_ino}) : std::nullopt;
  }

  int number_;
  Identity identity_;
};

ModelFile::ModelFile(const std::filesystem::path& path)
    : descriptor_(std::make_unique<Descriptor>(path)), size_(descriptor_->size_of_regular_file()) {
  std::error_code no_working_folder;
  path_ = std::filesystem::absolute(path, no_working_folder);
  path_ = no_working_folder ? path : path_;
  page_hashes_.reserve(pages_in(size_));
  outlined_pages_.resize(pages_in(size_));
  std::vector<std::byte> buffer(std::min(kReadStep, size_));
  for (size_t offset = 0; offset < size_; offset += kReadStep) {
    const std::span pages = std::span(buffer).first(std::min(kReadStep, size_ - offset));
    if (!descriptor_->read(offset, pages)) {
      fail(ErrorKind::File, "the file shrank while it was being read; load it again once it is written");
    }
    for (size_t page = 0; page < pages_in(pages.size()); ++page) {
      page_hashes_.push_back(hash_of_page(pages, page));
    }
  }
  if (!may_hold_a_descriptor()) {
    peek({0, size_});
    descriptor_.reset();
  }
}

ModelFile::ModelFile(std::span<const std::byte> bytes_to_copy)
    : size_(bytes_to_copy.size()), outline_(allocate_aligned(size_)), outlined_pages_(pages_in(size_), true) {
  std::ranges::copy(bytes_to_copy, outline_.get());
}

ModelFile::~ModelFile() = default;

/// `target` holds whole pages, or ends where the file does.
void ModelFile::read_pages(size_t first_page, std::span<std::byte> target) const {
  const std::unique_ptr<const Descriptor> reopened =
      descriptor_ && descriptor_->is_still_open() ? nullptr : std::make_unique<Descriptor>(path_);
  for (size_t done = 0; done < target.size(); done += kReadStep, first_page += kReadStep / kHashedPage) {
    throw_if_cancelled();
    const std::span pages = target.subspan(done, std::min(kReadStep, target.size() - done));
    bool is_same = (reopened ? reopened : descriptor_)->read(first_page * kHashedPage, pages);
    for (size_t page = 0; is_same && page < pages_in(pages.size()); ++page) {
      is_same = hash_of_page(pages, page) == page_hashes_[first_page + page];
    }
    if (!is_same) {
      fail(ErrorKind::File, "{} was written to after it was loaded, and has lost bytes that are needed; load it again",
           quote(path_.string()));
    }
  }
}

std::span<const std::byte> ModelFile::peek(FileRange range) {
  if (!outline_ && size_ != 0) {
    outline_.reset(map_sparse_pages(size_), [size = size_](std::byte* start) { unmap_pages(start, size); });
  }
  range.offset = std::min(range.offset, size_);
  range.size = std::min(range.size, size_ - range.offset);
  const size_t end = range.size == 0 ? 0 : pages_in(range.offset + range.size);
  for (size_t page = range.offset / kHashedPage; page < end; ++page) {
    const size_t first = page;
    while (page < end && !outlined_pages_[page]) {
      outlined_pages_[page++] = true;
    }
    if (page != first) {
      read_pages(first, {outline_.get() + first * kHashedPage, outline_.get() + std::min(page * kHashedPage, size_)});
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
  const auto page = [&](size_t index) { return outlined_pages_.begin() + static_cast<ptrdiff_t>(index); };
  return outline_ &&
         std::all_of(page(range.offset / kHashedPage), page(pages_in(range.offset + range.size)), std::identity());
}

/// A page that the range only partly covers must be read whole to be checked, unless the outline has it.
void ModelFile::read_checked(FileRange range, std::byte* target) const {
  std::array<std::byte, kHashedPage> whole_page;
  for (size_t offset = range.offset, end = range.offset + range.size; offset < end;) {
    const size_t page = offset / kHashedPage;
    const size_t skipped = offset % kHashedPage;
    size_t count = std::min(kHashedPage - skipped, end - offset);
    if (outlined_pages_[page]) {
      std::memcpy(target, outline_.get() + offset, count);
    } else if (count < kHashedPage) {
      read_pages(page, std::span(whole_page).first(std::min(kHashedPage, size_ - page * kHashedPage)));
      std::memcpy(target, whole_page.data() + skipped, count);
    } else {
      count = (end - offset) / kHashedPage * kHashedPage;
      read_pages(page, {target, count});
    }
    offset += count;
    target += count;
  }
}

ModelFile::Bytes ModelFile::read(FileRange range, size_t alignment) const {
  if (is_in_outline(range) && range.offset % alignment == 0) {
    return {outline_, outline_.get() + range.offset};
  }
  if (const std::lock_guard lock(mutex_); const auto entry = unread_.extract(range)) {
    if (entry.mapped()) {
      return entry.mapped();
    }
  }
  std::shared_ptr<std::byte> bytes = allocate_aligned(range.size);
  read_checked(range, bytes.get());
  return bytes;
}

std::shared_ptr<const ModelFile> ModelFile::open_companion(const std::filesystem::path& path) const {
  auto companion = std::make_shared<const ModelFile>(path);
  const std::lock_guard lock(mutex_);
  return companions_.emplace_back(std::move(companion));
}

void ModelFile::expect(FileRange range) const {
  const std::lock_guard lock(mutex_);
  // Ranges may overlap, so that a small file could otherwise ask for any amount of memory.
  if (!is_in_outline(range) && expected_bytes_ + range.size <= size_ && unread_.try_emplace(range).second) {
    expected_bytes_ += range.size;
  }
}

void ModelFile::read_ahead() const {
  std::vector<FileRange> ranges;
  std::vector<std::shared_ptr<const ModelFile>> companions;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [range, bytes] : unread_) {
      if (!bytes) {
        ranges.push_back(range);
      }
    }
    companions = companions_;
  }
  for (const FileRange& range : ranges) {
    std::shared_ptr<std::byte> bytes = allocate_aligned(range.size);
    read_checked(range, bytes.get());
    const std::lock_guard lock(mutex_);
    if (const auto entry = unread_.find(range); entry != unread_.end()) {
      entry->second = std::move(bytes);
    }
  }
  for (const auto& companion : companions) {
    companion->read_ahead();
  }
}

}  // namespace tercel
