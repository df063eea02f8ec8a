#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace tercel {

/// A read-only mapping of a whole file, whose pages all processes share, and whose bytes stay as they are when the file
/// is overwritten, truncated or deleted. Each system's source says how.
///
/// Make no call, and destroy none, under a `ForkGuard`: fork() may be holding the lock that they need.
class SharedFile {
 public:
  /// Null if the file cannot be mapped, or the system cannot protect this process from changes to it.
  static std::unique_ptr<SharedFile> map(const std::filesystem::path& path);

  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  /// Their address and number never change.
  std::span<const std::byte> bytes() const { return bytes_; }

  /// Reads a part from the disk, if need be. False if that fails, where reading the bytes themselves would be fatal.
  bool fetch(std::span<const std::byte> part) const;

  /// False if the protection has lapsed, as it does in a forked child. The bytes mean nothing until `map_again`.
  bool is_intact() const;

  /// Maps the file as it is now, which may not be as it was. False if that cannot be done.
  bool map_again();

  /// Leaves the file, for zeroed memory of this process's own at the same address. Throws `std::bad_alloc`.
  std::span<std::byte> make_private();

 private:
  struct State;

  SharedFile();

  std::span<std::byte> bytes_;
  std::unique_ptr<State> state_;
};

}  // namespace tercel
