#include "backends/opencl/disk_cache.h"

#include <fstream>
#include <system_error>

#include "core/errors.h"
#include "system/draft_file.h"
#include "system/paths.h"

namespace tercel::opencl {
namespace {

constexpr uintmax_t kLargestEntry = uintmax_t{1} << 28;

std::string header_of(std::string_view key, std::string_view payload) {
  return text("tercel cache 1\n{:016x}\n{}", fingerprint(payload), key) + '\0';
}

void write_whole(const std::filesystem::path& path, std::string_view bytes) {
  DraftFile file(path);
  file.append(std::as_bytes(std::span(bytes)));
  file.publish();
}

}  // namespace

std::filesystem::path cache_folder(const DeviceOptions& options) {
  std::filesystem::path folder =
      path_from_utf8(options.cache_folder.empty() ? environment_variable("TERCEL_CACHE_DIR") : options.cache_folder);
  if (const auto caches = user_cache_folder(); folder.empty() && caches) {
    folder = path_in(*caches, "tercel");
  }
  std::error_code unknown;  // Absolute, since the program may change its folder later.
  return folder.empty() ? folder : std::filesystem::absolute(folder, unknown);
}

uint64_t fingerprint(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  }
  return hash;
}

std::filesystem::path DiskCache::path_of(std::string_view kind, std::string_view key) const {
  return path_in(folder_, text("{:016x}.{}", fingerprint(key), kind));
}

std::optional<std::string> DiskCache::load(std::string_view kind, std::string_view key) const {
  std::error_code missing;
  const std::filesystem::path path = path_of(kind, key);
  const uintmax_t size = std::filesystem::file_size(path, missing);
  const size_t header_size = header_of(key, "").size();
  if (folder_.empty() || missing || size < header_size || size > kLargestEntry) {
    return std::nullopt;
  }
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size));
  std::string payload = bytes.substr(header_size);
  return bytes.starts_with(header_of(key, payload)) ? std::optional(std::move(payload)) : std::nullopt;
}

bool DiskCache::is_writable() const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  return std::filesystem::is_directory(folder_, ignored) && may_write_to(folder_);
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view payload) const {
  if (!is_writable()) {
    return;
  }
  const std::filesystem::path path = path_of(kind, key);
  std::string bytes = header_of(key, payload).append(payload);
  const std::lock_guard lock(mutex_);
  try {
    write_whole(path, bytes);
    unwritten_.erase(path);
  } catch (const std::system_error&) {
    unwritten_[path] = std::move(bytes);
  }
}

void DiskCache::flush() const {
  const std::lock_guard lock(mutex_);
  for (auto entry = unwritten_.begin(); entry != unwritten_.end(); entry = unwritten_.erase(entry)) {
    try {
      write_whole(entry->first, entry->second);
    } catch (const std::system_error& error) {
      fail(ErrorKind::File, "cannot write the device's programs and tuning to {}: {}", quote(to_utf8(folder_)),
           error.code().message());
    }
  }
}

}  // namespace tercel::opencl
