#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace tercel {

/// A file that appears whole or not at all. It is written beside its place, and then renamed into that. Whoever has
/// the old file open goes on reading it. Each call throws `std::system_error` if it fails.
class DraftFile {
 public:
  /// `draft` is an unused name in the same folder.
  DraftFile(std::filesystem::path path, std::filesystem::path draft);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  /// Leaves nothing of a file that was not published.
  ~DraftFile();

  void append(std::span<const std::byte> bytes);

  /// Waits until the bytes are on the disk, and puts the file in its place.
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
  intptr_t descriptor_ = -1;
  size_t size_ = 0;
  bool has_draft_name_ = false;
};

}  // namespace tercel
