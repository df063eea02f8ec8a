#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "tercel/devices.h"

namespace tercel::opencl {

/// Empty if the user has none.
std::filesystem::path cache_folder(const DeviceOptions& options);

/// FNV-1a, which is the same in every build.
uint64_t fingerprint(std::string_view bytes);

/// Bytes that can always be made again, by key, in a file each. So a fault is no error to a run: an entry that is
/// damaged or foreign is missing, and one that cannot be written is not kept. Any number of processes may share the
/// folder.
///
/// A file is the line "tercel cache 1", a line with the payload's fingerprint in hexadecimal, the key, a zero byte, and
/// the payload.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// `kind` is the file's extension.
  std::optional<std::string> load(std::string_view kind, std::string_view key) const;

  /// Makes the folder if need be, and says whether `store` has a chance.
  bool is_writable() const;

  void store(std::string_view kind, std::string_view key, std::string_view payload) const;

  /// Tries again to write the entries that failed, as on a full disk. Here that is an error, of ErrorKind::File.
  void flush() const;

 private:
  std::filesystem::path path_of(std::string_view kind, std::string_view key) const;

  std::filesystem::path folder_;
  mutable std::mutex mutex_;
  mutable std::map<std::filesystem::path, std::string> unwritten_;
};

}  // namespace tercel::opencl
