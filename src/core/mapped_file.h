#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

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

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
  std::filesystem::path path_;
};

}  // namespace tercel
