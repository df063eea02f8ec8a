#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <random>
#include <span>
#include <string>

namespace tercel {

/// A file that appears whole or not at all. It is written beside its place, and then renamed into that. Whoever has
/// the old file open goes on reading it. Each call throws `std::system_error` if it fails.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  /// Leaves nothing of a file that was not published.
  ~DraftFile();

  void append(std::span<const std::byte> bytes);

  /// Waits until the bytes are on the disk, and puts the file in its place.
  void publish();

 private:
  static std::filesystem::path unused_name_beside(std::filesystem::path path) {
    std::random_device random;
    return path += "." + std::to_string(uint64_t{random()} << 32 | random()) + ".part";
  }

  std::filesystem::path path_;
  std::filesystem::path draft_ = unused_name_beside(path_);
  intptr_t descriptor_ = -1;
  size_t size_ = 0;
  bool has_draft_name_ = false;
};

}  // namespace tercel
