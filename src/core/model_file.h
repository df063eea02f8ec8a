#pragma once

// A model's file may be overwritten while the model is in use, as `cp new.onnx model.onnx` does. A memory mapping would
// then show the new bytes, or raise SIGBUS, and times and sizes cannot tell such a change from a `touch`. Copying the
// whole file at the start would cost as much time and memory again as packing its weights. So:
//
// 1. Opening the file takes a hash of each 4 KiB page. Every later read is checked against those hashes, and so gives
//    the original bytes or an error.
// 2. The *outline* is the pages that hold anything but weights: nodes, names and shapes. It is read once and stays in
//    memory, where the importers point into it.
// 3. Weights are read when they are packed, and only the packed form is kept.
// 4. Pages that will be needed again are first *backed up*: copied to a nameless temporary file, from which they are
//    read from then on. Most sessions never need that; runtime/execution/weight_cache.h says which do.
//
// For example, with pages [nodes][w1][w1][w2][names], the first and last are the outline. A session packs w1 and w2.
// Later it evicts the packed w2, and backs up the fourth page first. After a `cp`, w1 is still held packed and w2 comes
// from the backup, so only a request for w1 in a new layout fails.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/digest.h"
#include "core/fork.h"

namespace tercel {

class OpenFile;

struct FileRange {
  size_t offset = 0;
  size_t size = 0;

  auto operator<=>(const FileRange&) const = default;
};

/// How much of a model to back up. Each includes those before it.
enum class BackupScope : uint8_t { Nothing, UnreadWeights, AllWeights };

/// The bytes of a model or of its external data, as they were when it was opened.
class ModelFile {
 public:
  using Bytes = std::shared_ptr<const std::byte>;

  /// Throws ErrorKind::File with the reason, but not the path.
  explicit ModelFile(const std::filesystem::path& path);
  explicit ModelFile(std::span<const std::byte> bytes_to_copy);

  /// The same, continued by memory that the caller keeps. Each piece is at its offset, which is past those bytes.
  ModelFile(std::span<const std::byte> bytes_to_copy, std::map<size_t, std::span<const std::byte>> borrowed);

  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  ~ModelFile();

  size_t size() const;

  /// Empty for a model that was loaded from memory.
  const std::filesystem::path& path() const { return path_; }

  // Making the outline, before the file is shared between threads.

  /// Adds a range to the outline, and returns as much of it as the file has.
  std::span<const std::byte> peek(FileRange range);

  /// Adds all that lies outside `weights`.
  void complete_outline(std::vector<FileRange> weights);

  /// As long as the file without its borrowed pieces, and starts on a cache line. Weights may be zeros here.
  std::span<const std::byte> outline() const { return {outline_.get(), size_}; }

  bool is_in_outline(FileRange range) const;

  /// Where `part`, which points into the outline or is empty, lies in the file.
  FileRange range_of(std::span<const std::byte> part) const;

  /// The bytes of any range in the file, at a multiple of `alignment`. Throws ErrorKind::File if they have changed.
  Bytes read(FileRange range, size_t alignment = 1) const;

  /// Notes that a range's weights are in use, though they were taken from somewhere else.
  void count_as_read(FileRange range) const;

  /// Stands for a range's bytes. It is made from the hashes of the pages that they lie in.
  Digest digest(FileRange range) const;

  /// The same for this file and its external data, without the borrowed pieces.
  Digest digest() const;

  /// Opens a file that holds more of this model's weights.
  std::shared_ptr<const ModelFile> open_external_data(const std::filesystem::path& path) const;

  /// Makes `range` readable whatever happens to the file. False if it is too late, because the bytes have changed.
  ///
  /// Where no temporary file can be written the copy is kept in memory, or under a memory limit is not made.
  bool back_up(FileRange range) const;

  /// The same for this file and its external data, as far as they are unchanged.
  void back_up(BackupScope scope) const;

 private:
  /// Where a page is read from.
  enum class PageState : uint8_t {
    Unread,  // From the model's file, as is the next.
    Read,
    BackedUpOnDisk,
    BackedUpInMemory,
    InOutline,
  };

  struct PageRun {
    PageState state = PageState::Unread;
    size_t count = 0;
  };

  struct Backup;

  Bytes read_borrowed(FileRange range, size_t alignment) const;
  std::vector<std::shared_ptr<const ModelFile>> external_data() const;
  PageRun run_at(size_t first_page, size_t end_page) const;
  size_t bytes_in_pages(size_t first_page, size_t count) const;
  bool read_unchanged(const OpenFile& file, size_t offset, size_t first_page, std::span<std::byte> target) const;
  void read_pages(size_t first_page, std::span<std::byte> target) const;
  bool back_up_pages(size_t first_page, size_t end_page, BackupScope scope) const;
  bool store_in_backup(size_t first_page, std::span<const std::byte> pages) const;

  std::filesystem::path path_;
  std::unique_ptr<const OpenFile> file_;
  size_t size_ = 0;
  std::vector<uint64_t> page_hashes_;
  mutable std::vector<std::atomic<PageState>> page_states_;
  std::shared_ptr<std::byte> outline_;
  std::map<size_t, std::span<const std::byte>> borrowed_;

  // All the files of a model share one temporary file, in which each has a range as long as itself.
  std::shared_ptr<Backup> backup_;
  size_t backup_offset_ = 0;
  mutable std::shared_ptr<std::byte> backup_in_memory_;

  mutable Mutex mutex_;
  mutable std::vector<std::shared_ptr<const ModelFile>> external_data_;
};

/// Where a tensor's bytes lie.
struct StoredBytes {
  std::shared_ptr<const ModelFile> file;
  FileRange range;
};

}  // namespace tercel
