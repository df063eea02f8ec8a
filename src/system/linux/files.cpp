#include <cstdlib>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "system/paths.h"
#include "system/posix/temporary_files.h"

namespace tercel {

std::optional<std::filesystem::path> user_cache_folder() {
  if (std::filesystem::path caches = environment_variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches;
  }
  const std::filesystem::path home = environment_variable("HOME");
  return home.is_absolute() ? std::optional(path_in(home, ".cache")) : std::nullopt;
}

const char* users_temporary_folder() {
  return secure_getenv("TMPDIR");
}

bool is_on_disk(const char* folder) {
  struct statfs system {};
  return statfs(folder, &system) == 0 && system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC;
}

bool allocate_disk_blocks(int descriptor, size_t bytes) {
  return posix_fallocate(descriptor, 0, static_cast<off_t>(bytes)) == 0;
}

}  // namespace tercel
