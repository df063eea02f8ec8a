#include "system/open_file.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "system/posix/temporary_files.h"
#include "tercel/error.h"

namespace tercel {
namespace {

std::atomic<size_t> open_files = 0;

[[noreturn]] void fail_with_errno() {
  throw Error(ErrorKind::File, "cannot read the file: " + std::generic_category().message(errno));
}

/// A descriptor, or -1. Some file systems lack O_TMPFILE, as overlayfs did until Linux 6.10.
int create_nameless_file(const std::string& folder) {
  int descriptor = -1;
#ifdef O_TMPFILE
  descriptor = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
#endif
  if (descriptor < 0) {
    std::string path = folder + "/tercel-XXXXXX";
    descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor >= 0) {
      unlink(path.c_str());
    }
  }
  return descriptor;
}

std::shared_ptr<std::byte> map_file(int descriptor, size_t bytes, int protection) {
  void* mapping = mmap(nullptr, bytes, protection, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED) {
    return nullptr;
  }
  return {static_cast<std::byte*>(mapping), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace

OpenFile::OpenFile(int descriptor) : descriptor_(descriptor), identity_(identity()) {
  ++open_files;
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
OpenFile::OpenFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    fail_with_errno();
  }
  identity_ = identity();
  ++open_files;
}

OpenFile::~OpenFile() {
  if (identity_ && is_still_open()) {
    close(descriptor_);
  }
  --open_files;
}

std::unique_ptr<OpenFile> OpenFile::temporary() {
  for (const char* folder : std::initializer_list<const char*>{users_temporary_folder(), "/var/tmp", "/tmp"}) {
    if (folder == nullptr || !is_on_disk(folder)) {
      continue;
    }
    std::unique_ptr<OpenFile> file(new OpenFile(create_nameless_file(folder)));
    file->inode_pin_ = map_file(file->descriptor_, 1, PROT_NONE);
    if (file->inode_pin_ && file->has_room(0, 1)) {
      return file;
    }
  }
  return nullptr;
}

bool OpenFile::are_few() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && open_files <= limit.rlim_cur / 4;
}

OpenFile::Identity OpenFile::identity() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 ? Identity({status.st_dev, status.st_ino}) : std::nullopt;
}

size_t OpenFile::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) {
    fail_with_errno();
  }
  if (!S_ISREG(status.st_mode)) {
    const std::string kind = S_ISDIR(status.st_mode) ? "folder" : "pipe or device";
    throw Error(ErrorKind::File, "this is a " + kind + ", and a regular file is needed");
  }
  return static_cast<size_t>(status.st_size);
}

bool OpenFile::read(size_t offset, std::span<std::byte> target) const {
  for (size_t done = 0; done < target.size();) {
    const ssize_t count =
        pread(descriptor_, target.data() + done, target.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) {
      return false;
    }
    if (count < 0 && errno != EINTR) {
      fail_with_errno();
    }
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

// To pass RLIMIT_FSIZE would raise SIGXFSZ, which ends the process.
bool OpenFile::has_room(size_t offset, size_t bytes) const {
  rlimit limit{};
  struct statvfs system {};
  return is_still_open() && getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes <= limit.rlim_cur &&
         fstatvfs(descriptor_, &system) == 0 &&
         bytes + kSpareDiskBytes <= system.f_bavail * static_cast<size_t>(system.f_frsize);
}

bool OpenFile::write(size_t offset, std::span<const std::byte> bytes) const {
  return has_room(offset, bytes.size()) &&
         pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

// The blocks are allocated first, since a full disk would otherwise show as SIGBUS.
std::shared_ptr<std::byte> OpenFile::map(size_t bytes) const {
  const bool is_allocated = has_room(0, bytes) && allocate_disk_blocks(descriptor_, bytes);
  return is_allocated ? map_file(descriptor_, bytes, PROT_READ | PROT_WRITE) : nullptr;
}

}  // namespace tercel
