#include "system/draft_file.h"

#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace tercel {
namespace {

constexpr mode_t kDraftPermissions = 0666;  // Less the umask.

void check_draft_call(bool has_succeeded) {
  if (!has_succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

/// A file with no name leaves nothing behind even if the process is killed. -1 unless the system has such files, and
/// /proc to name them by.
int open_nameless_draft([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", F_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kDraftPermissions);
  }
#endif
  return -1;
}

}  // namespace

DraftFile::DraftFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open_nameless_draft(draft_.parent_path())) {
  if (descriptor_ < 0) {
    descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kDraftPermissions);
    check_draft_call(descriptor_ >= 0);
    has_draft_name_ = true;
  }
}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) {
    close(static_cast<int>(descriptor_));
  }
  if (has_draft_name_) {
    unlink(draft_.c_str());
  }
}

void DraftFile::append(std::span<const std::byte> bytes) {
  // To pass this limit would raise SIGXFSZ, which ends the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ + bytes.size() > limit.rlim_cur) {
    throw std::system_error(std::make_error_code(std::errc::file_too_large));
  }
  while (!bytes.empty()) {
    const ssize_t count = write(static_cast<int>(descriptor_), bytes.data(), bytes.size());
    check_draft_call(count >= 0 || errno == EINTR);
    if (count > 0) {
      bytes = bytes.subspan(static_cast<size_t>(count));
      size_ += static_cast<size_t>(count);
    }
  }
}

void DraftFile::publish() {
  check_draft_call(fsync(static_cast<int>(descriptor_)) == 0 || errno == EINVAL);  // Some file systems have no fsync.
  if (!has_draft_name_) {
    const std::string link = "/proc/self/fd/" + std::to_string(descriptor_);
    check_draft_call(linkat(AT_FDCWD, link.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    has_draft_name_ = true;
  }
  // Closed first, since a file that is open for writing cannot be shared (shared_file.h).
  check_draft_call(close(static_cast<int>(std::exchange(descriptor_, -1))) == 0);
  check_draft_call(std::rename(draft_.c_str(), path_.c_str()) == 0);
  has_draft_name_ = false;
}

}  // namespace tercel
