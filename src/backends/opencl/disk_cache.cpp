#include "backends/opencl/disk_cache.h"

#include <cstdlib>
#include <fstream>
#include <random>

#include <unistd.h>

#include "core/errors.h"
#include "core/path_in.h"

namespace tercel::opencl {
namespace {

constexpr uintmax_t kLargestEntry = uintmax_t{1} << 28;

std::string header_of(std::string_view key, std::string_view payload) {
  return text("tercel cache 1\n{:016x}\n{}", fingerprint(payload), key) + '\0';
}

std::filesystem::path path_from_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

std::filesystem::path cache_folder(const DeviceOptions& options) {
  const std::filesystem::path caches = path_from_environment("XDG_CACHE_HOME");
  const std::filesystem::path home = path_from_environment("HOME");
  std::filesystem::path folder = options.cache_folder;
  folder = folder.empty() ? path_from_environment("TERCEL_CACHE_DIR") : folder;
  folder = folder.empty() && caches.is_absolute() ? path_in(caches, "tercel") : folder;
  folder = folder.empty() && home.is_absolute() ? path_in(home, ".cache/tercel") : folder;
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
  const uintmax_t size = std::filesystem::file_size(path_of(kind, key), missing);
  const size_t header_size = header_of(key, "").size();
  if (folder_.empty() || missing || size < header_size || size > kLargestEntry) {
    return std::nullopt;
  }
  std::string bytes(size, '\0');
  std::ifstream(path_of(kind, key), std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size));
  std::string payload = bytes.substr(header_size);
  return bytes.starts_with(header_of(key, payload)) ? std::optional(std::move(payload)) : std::nullopt;
}

bool DiskCache::is_writable() const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  return std::filesystem::is_directory(folder_, ignored) && access(folder_.c_str(), W_OK) == 0;
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view payload) const {
  if (!is_writable()) {
    return;
  }
  // Renamed into place, so that a reader sees a whole file or the old one.
  const std::filesystem::path path = path_of(kind, key);
  const std::filesystem::path draft = text("{}.{:08x}.part", path.string(), std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file << header_of(key, payload) << payload;
  file.close();
  std::error_code ignored;
  if (file) {
    std::filesystem::rename(draft, path, ignored);
  }
  std::filesystem::remove(draft, ignored);
}

}  // namespace tercel::opencl
