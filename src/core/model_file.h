#pragma once

// A model's file may be overwritten while the model is in use, as `cp new.onnx model.onnx` does. A mapping would then
// show the new bytes, or raise SIGBUS, and times and sizes cannot tell such a change from a `touch`. So the file is
// never mapped. When it is opened, a hash is taken of each page, and whatever is read later is checked against those.
//
// The file's *outline*, which is all but its weights, is read once and stays in memory, where the importers point into
// it. Weights are read when they are packed, and are not held twice.

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/fork.h"

namespace tercel {

struct FileRange {
  size_t offset = 0;
  size_t size = 0;

  auto operator<=>(const FileRange&) const = default;
};

/// The bytes of a model or of its external data, as they were when it was opened.
class ModelFile {
 public:
  using Bytes = std::shared_ptr<const std::byte>;

  /// Throws ErrorKind::File with the reason, but not the path.
  explicit ModelFile(const std::filesystem::path& path);
  explicit ModelFile(std::span<const std::byte> bytes_to_copy);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  ~ModelFile();

  size_t size() const { return size_; }

  /// Empty for a copy.
  const std::filesystem::path& path() const { return path_; }

  // Making the outline, before the file is shared.

  /// Adds a range to the outline, and returns as much of it as the file has.
  std::span<const std::byte> peek(FileRange range);

  /// Adds all that lies outside `weights`.
  void complete_outline(std::vector<FileRange> weights);

  /// As long as the file, and starts on a cache line. Where the file has weights, it may have zeros.
  std::span<const std::byte> outline() const { return {outline_.get(), size_}; }

  bool is_in_outline(FileRange range) const;

  /// Of a part of the outline, which may be empty.
  FileRange range_of(std::span<const std::byte> part) const;

  /// The bytes of any range in the file, at a multiple of `alignment`. Throws ErrorKind::File if they have changed.
  Bytes read(FileRange range, size_t alignment = 1) const;

  /// Opens another file of the same model.
  std::shared_ptr<const ModelFile> open_companion(const std::filesystem::path& path) const;

  /// Notes a range that may be read one day, for `read_ahead`.
  void expect(FileRange range) const;

  /// Reads the expected ranges that nobody has read yet, here and in the companions, and holds each until it is read.
  void read_ahead() const;

 private:
  class Descriptor;

  void read_pages(size_t first_page, std::span<std::byte> target) const;
  void read_checked(FileRange range, std::byte* target) const;

  std::filesystem::path path_;
  std::unique_ptr<const Descriptor> descriptor_;
  size_t size_ = 0;
  std::vector<size_t> page_hashes_;
  std::shared_ptr<std::byte> outline_;
  std::vector<bool> outlined_pages_;

  mutable Mutex mutex_;
  mutable std::map<FileRange, Bytes> unread_;  // Null until it is read ahead.
  mutable size_t expected_bytes_ = 0;
  mutable std::vector<std::shared_ptr<const ModelFile>> companions_;
};

}  // namespace tercel
