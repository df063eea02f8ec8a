// A shared mapping that survives `cp other file`.
//
// A plain mapping shows whatever is written to its file, and raises SIGBUS past a new end. A read lease (F_SETLEASE)
// closes that gap: whoever opens the file for writing, or truncates it, waits while the lease's holder gets a signal.
// The signal goes to one thread of ours, the *watcher*, which blocks it and waits for it, and so needs no handler.
// The watcher copies the file into private memory, moves that over the mapping in one step (mremap), and gives up the
// lease. Threads that are reading the bytes meanwhile notice nothing. Deleting the file, or renaming another over it,
// leaves its content alone and needs none of this.
//
// Only a file's owner, or root, may take a lease, and it holds back only this machine's writers. Without one, a file is
// mapped only if its file system is read-only under every mount.
//
// The protection lapses in three ways, which `is_intact` reports:
// - A forked child has no watcher. It lets go of the lease and the mapping at once, or it would keep writers waiting.
// - The kernel ends a lease whose holder has not answered in 45 seconds, as when the process is stopped. A run that
//   was under way may then read past the file's new end, which a `BusErrorGuard` lets it survive.
// - The program closes a descriptor that is not its own, as daemons do.

#include "system/shared_file.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <mutex>
#include <new>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "system/linux/bus_error_guard.h"
#include "system/linux/mounts.h"
#include "system/threads.h"

namespace tercel {
namespace {

// It is ignored by default, so one that goes astray does no harm.
constexpr int kLeaseSignal = SIGURG;

// MADV_POPULATE_READ, from Linux 5.14.
constexpr int kPopulateForReading = 22;

// The file systems that only this machine's kernel writes to, by the numbers that statfs gives.
constexpr auto kLocalFileSystems = std::to_array<uint32_t>({
    0xEF53,      // ext2, ext3 and ext4
    0x58465342,  // XFS
    0x9123683E,  // Btrfs
    0xF2F52010,  // F2FS
    0x2FC12FC1,  // ZFS
    0xCA451A4E,  // bcachefs
    0x24051905,  // UBIFS
    0x01021994,  // tmpfs
    0x794C7630,  // overlayfs
    0x73717368,  // SquashFS
    0xE0F5E1E2,  // EROFS
});

}  // namespace

enum class Protection : uint8_t {
  Lapsed,
  Leased,
  NotNeeded,  // The memory is private, or the file system is read-only.
};

/// All but `is_leased` need the watcher's mutex.
struct LeasedMapping {
  std::filesystem::path path;
  std::span<std::byte> bytes;
  dev_t device = 0;
  ino_t inode = 0;
  std::atomic<int> descriptor = -1;
  std::atomic<Protection> protection = Protection::Lapsed;
  LeasedMapping* next = nullptr;

  bool is_its_file(int number) const {
    struct stat status {};
    return fstat(number, &status) == 0 && status.st_dev == device && status.st_ino == inode;
  }

  /// False from the moment that a writer starts to wait.
  bool is_leased() const {
    const int number = descriptor;
    return fcntl(number, F_GETLEASE) == F_RDLCK && is_its_file(number);
  }

  void close_descriptor() {
    if (const int number = descriptor.exchange(-1); is_its_file(number)) {
      close(number);
    }
  }

  bool replace_with_zeros(int access) const {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    return mmap(bytes.data(), bytes.size(), access, flags, -1, 0) != MAP_FAILED;
  }

  /// It reads through the descriptor, since the mapping would raise SIGBUS if the lease has run out.
  bool replace_with_copy() const {
    void* copy = mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) {
      return false;
    }
    madvise(copy, bytes.size(), MADV_HUGEPAGE);
    size_t done = 0;
    for (ssize_t count = 1; count > 0 && done < bytes.size();) {
      count = pread(descriptor, static_cast<std::byte*>(copy) + done, bytes.size() - done, static_cast<off_t>(done));
      done += static_cast<size_t>(std::max<ssize_t>(count, 0));
    }
    const bool is_moved = done == bytes.size() && mremap(copy, bytes.size(), bytes.size(),
                                                         MREMAP_MAYMOVE | MREMAP_FIXED, bytes.data()) != MAP_FAILED;
    if (!is_moved) {
      munmap(copy, bytes.size());
    }
    return is_moved;
  }

  void yield_to_any_writer() {
    if (protection != Protection::Leased || is_leased()) {
      return;
    }
    // Giving up the lease fails if the kernel has ended it already, and the copy may then have the writer's bytes.
    if (is_its_file(descriptor) && replace_with_copy() && fcntl(descriptor, F_SETLEASE, F_UNLCK) == 0) {
      protection = Protection::NotNeeded;
      close_descriptor();
    } else {
      lapse();
    }
  }

  /// A lease ends with the last descriptor or mapping that it was taken through.
  void lapse() {
    protection = Protection::Lapsed;
    replace_with_zeros(PROT_READ);
    close_descriptor();
  }
};

namespace {

struct LeaseWatcher {
  std::mutex mutex;
  LeasedMapping* mappings = nullptr;
  std::atomic<uint32_t> thread_id = 0;
};

// It has nothing to destroy, so the thread may go on using it while the process ends.
constinit LeaseWatcher lease_watcher;

void watch_leases(void* /*argument*/) {
  name_this_thread("tercel-leases");
  lease_watcher.thread_id = static_cast<uint32_t>(syscall(SYS_gettid));
  wake_one(lease_watcher.thread_id);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, kLeaseSignal);
  for (;;) {
    sigwaitinfo(&signals, nullptr);
    const std::lock_guard lock(lease_watcher.mutex);
    for (LeasedMapping* mapping = lease_watcher.mappings; mapping != nullptr; mapping = mapping->next) {
      mapping->yield_to_any_writer();  // Signals that come together are merged, so one may stand for several files.
    }
  }
}

void drop_leases_in_child() {
  lease_watcher.thread_id = 0;
  for (LeasedMapping* mapping = lease_watcher.mappings; mapping != nullptr; mapping = mapping->next) {
    if (mapping->protection == Protection::Leased) {
      mapping->lapse();
    }
  }
  lease_watcher.mutex.unlock();
}

const bool kDropsLeasesInChildren =
    call_around_forks([] { lease_watcher.mutex.lock(); }, [] { lease_watcher.mutex.unlock(); }, drop_leases_in_child);

// The next two need the watcher's mutex.

bool take_lease(int descriptor) {
  if (!kDropsLeasesInChildren || (lease_watcher.thread_id == 0 && !start_thread(watch_leases, nullptr))) {
    return false;
  }
  while (lease_watcher.thread_id == 0) {
    sleep_while(lease_watcher.thread_id, 0);
  }
  const f_owner_ex owner{F_OWNER_TID, static_cast<pid_t>(lease_watcher.thread_id)};
  return fcntl(descriptor, F_SETOWN_EX, &owner) == 0 && fcntl(descriptor, F_SETSIG, kLeaseSignal) == 0 &&
         fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0;
}

/// The first time it maps any file anywhere, and after that only the same file at the same place.
bool protect_and_map(LeasedMapping& mapping) {
  const int descriptor = open(mapping.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct statfs system {};
  const bool is_local = fstatfs(descriptor, &system) == 0 &&
                        std::ranges::count(kLocalFileSystems, static_cast<uint32_t>(system.f_type)) != 0;
  const bool is_leased = is_local && take_lease(descriptor);
  struct stat status {};
  const bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto is_read_only = [&] {
    std::ifstream mountinfo("/proc/self/mountinfo");
    return (system.f_flags & ST_RDONLY) != 0 && is_read_only_everywhere(status.st_dev, mountinfo);
  };

  const bool is_first = mapping.bytes.empty();
  const bool fits = is_file && (is_leased || (is_local && is_read_only())) &&
                    (is_first || (mapping.is_its_file(descriptor) && status.st_size == std::ssize(mapping.bytes)));
  const auto size = static_cast<size_t>(status.st_size);
  const int flags = is_first ? MAP_SHARED : MAP_SHARED | MAP_FIXED;
  void* start = fits ? mmap(mapping.bytes.data(), size, PROT_READ, flags, descriptor, 0) : MAP_FAILED;
  if (descriptor >= 0 && (start == MAP_FAILED || !is_leased)) {
    close(descriptor);
  }
  if (start == MAP_FAILED) {
    return false;
  }
  madvise(start, size, MADV_HUGEPAGE);  // What has to come from the disk is then cached in huge pages.
  if (is_first) {
    mapping.bytes = {static_cast<std::byte*>(start), size};
    mapping.device = status.st_dev;
    mapping.inode = status.st_ino;
  }
  mapping.descriptor = is_leased ? descriptor : -1;
  mapping.protection = is_leased ? Protection::Leased : Protection::NotNeeded;
  return true;
}

}  // namespace

struct SharedFile::State {
  LeasedMapping mapping;
  std::unique_ptr<BusErrorGuard> guard;
};

SharedFile::SharedFile() : state_(std::make_unique<State>()) {}

std::unique_ptr<SharedFile> SharedFile::map(const std::filesystem::path& path) {
  std::unique_ptr<SharedFile> file(new SharedFile());
  LeasedMapping& mapping = file->state_->mapping;
  mapping.path = path;
  std::unique_lock lock(lease_watcher.mutex);
  if (!protect_and_map(mapping)) {
    return nullptr;
  }
  mapping.next = lease_watcher.mappings;
  lease_watcher.mappings = &mapping;
  file->bytes_ = mapping.bytes;
  lock.unlock();  // The destructor takes it.
  file->state_->guard = std::make_unique<BusErrorGuard>(mapping.bytes);
  return file;
}

SharedFile::~SharedFile() {
  if (bytes_.empty()) {
    return;
  }
  const std::lock_guard lock(lease_watcher.mutex);
  LeasedMapping** link = &lease_watcher.mappings;
  while (*link != &state_->mapping) {
    link = &(*link)->next;
  }
  *link = state_->mapping.next;
  state_->guard.reset();
  munmap(bytes_.data(), bytes_.size());
  state_->mapping.close_descriptor();
}

bool SharedFile::fetch(std::span<const std::byte> part) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t before = offset % page;
  return madvise(bytes_.data() + offset - before, before + part.size(), kPopulateForReading) == 0 ||
         (errno != EFAULT && errno != EHWPOISON);  // An older kernel cannot tell.
}

bool SharedFile::is_intact() const {
  LeasedMapping& mapping = state_->mapping;
  if (mapping.protection == Protection::Leased && !mapping.is_leased()) {
    const std::lock_guard lock(lease_watcher.mutex);
    mapping.yield_to_any_writer();
  }
  return mapping.protection != Protection::Lapsed && !state_->guard->has_faulted();
}

bool SharedFile::map_again() {
  const std::lock_guard lock(lease_watcher.mutex);
  state_->mapping.lapse();
  state_->guard->forget_faults();
  return protect_and_map(state_->mapping);
}

std::span<std::byte> SharedFile::make_private() {
  const std::lock_guard lock(lease_watcher.mutex);
  LeasedMapping& mapping = state_->mapping;
  mapping.lapse();
  state_->guard->forget_faults();
  if (!mapping.replace_with_zeros(PROT_READ | PROT_WRITE)) {
    throw std::bad_alloc();
  }
  mapping.protection = Protection::NotNeeded;
  return bytes_;
}

}  // namespace tercel
