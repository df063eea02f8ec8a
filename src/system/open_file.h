#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>

namespace tercel {

/// Owns a file descriptor, which goes on reading the same file when that is deleted or another is renamed over it.
///
/// A daemon may close all its descriptors, and then give the same number to a file of its own. So the number is used
/// only while it still names the inode that was opened.
class OpenFile {
 public:
  /// For reading. Throws ErrorKind::File with the reason, but not the path.
  explicit OpenFile(const std::filesystem::path& path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  /// An empty file with no name, so that nothing is left when the process ends. It lies in the first of $TMPDIR,
  /// /var/tmp and /tmp that is writable and on a disk: tmpfs would take memory. On Windows it lies in %TMP%. Null if
  /// there is no such folder.
  static std::unique_ptr<OpenFile> temporary();

  /// Whether those that exist leave the process most of its descriptors.
  static bool are_few();

  /// Throws ErrorKind::File unless it is a regular file.
  size_t size() const;

  bool is_still_open() const { return identity() == identity_; }

  /// False if the file ends first. Throws ErrorKind::File if it cannot be read.
  bool read(size_t offset, std::span<std::byte> target) const;

  // For temporary files. Both fail sooner than fill the disk, or pass the process's limit on file sizes.

  /// False if the bytes could not be written.
  bool write(size_t offset, std::span<const std::byte> bytes) const;

  /// Allocates the first `bytes` of the file, and maps them for writing. Null if that fails.
  std::shared_ptr<std::byte> map(size_t bytes) const;

 private:
  using Identity = std::optional<std::pair<uint64_t, uint64_t>>;  // A device, and a file on it.

#ifdef _WIN32
  using Descriptor = void*;
#else
  using Descriptor = int;
#endif

  // Temporary files leave this much of the disk to other programs.
  static constexpr size_t kSpareDiskBytes = size_t{64} << 20;

  explicit OpenFile(Descriptor descriptor);

  Identity identity() const;
  bool has_room(size_t offset, size_t bytes) const;

  Descriptor descriptor_;
  Identity identity_;

  // If the host closed the descriptor of a file with no name, its next file could get the inode's number as well. A
  // mapping keeps the inode in use.
  std::shared_ptr<std::byte> inode_pin_;
};

}  // namespace tercel
