#include <cstdlib>

#include <fcntl.h>
#include <unistd.h>

#include "system/paths.h"
#include "system/posix/temporary_files.h"

namespace tercel {

std::optional<std::filesystem::path> user_cache_folder() {
  const std::filesystem::path home = environment_variable("HOME");
  return home.is_absolute() ? std::optional(path_in(home, "Library/Caches")) : std::nullopt;
}

const char* users_temporary_folder() {
  return issetugid() != 0 ? nullptr : std::getenv("TMPDIR");
}

// No folder lies in memory unless the user has mounted one.
bool is_on_disk(const char* folder) {
  return access(folder, F_OK) == 0;
}

bool allocate_disk_blocks(int descriptor, size_t bytes) {
  fstore_t request{.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = static_cast<off_t>(bytes)};
  return fcntl(descriptor, F_PREALLOCATE, &request) != -1 && ftruncate(descriptor, request.fst_length) == 0;
}

}  // namespace tercel
