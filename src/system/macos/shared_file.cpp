// macOS cannot hold a writer back, so a file is mapped only from a local volume that is mounted read-only.

#include "system/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tercel {

struct SharedFile::State {};

SharedFile::SharedFile() = default;

std::unique_ptr<SharedFile> SharedFile::map(const std::filesystem::path& path) {
  std::unique_ptr<SharedFile> file(new SharedFile());
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    return nullptr;
  }
  struct statfs volume {};
  struct stat status {};
  const bool is_safe = fstatfs(descriptor, &volume) == 0 && (volume.f_flags & MNT_RDONLY) != 0 &&
                       (volume.f_flags & MNT_LOCAL) != 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* start = is_safe ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (start == MAP_FAILED) {
    return nullptr;
  }
  file->bytes_ = {static_cast<std::byte*>(start), size};
  return file;
}

SharedFile::~SharedFile() {
  if (!bytes_.empty()) {
    munmap(bytes_.data(), bytes_.size());
  }
}

}  // namespace tercel
