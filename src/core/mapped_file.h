#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

namespace tercel {

/// The read-only bytes of a model or of its external data. They start on a cache line.
class MappedFile {
 public:
  /// Throws ErrorKind::File with the reason, but not the path.
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);
  static std::shared_ptr<const MappedFile> copy_of(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes() const { return {memory_.get(), size_}; }

  /// Empty for a copy.
  const std::filesystem::path& path() const { return path_; }

  /// Takes a part's pages out of the process's resident memory. Reading them again fetches them from the file.
  void release(std::span<const std::byte> part) const;

  /// Throws if the file has been written to since it was mapped, when reading it could give other bytes or a SIGBUS.
  /// Deleting it, or renaming another over it, does no harm.
  void check_unchanged() const;

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
  std::filesystem::path path_;
  std::filesystem::path absolute_path_;
  std::pair<uint64_t, uint64_t> device_and_inode_;
  std::pair<int64_t, int64_t> modified_;
};

}  // namespace tercel
