#include "core/thread_traits.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace tercel {

CoreSet::CoreSet(const std::vector<int>& numbers) {
  for (const int core : numbers) {
    CPU_SET_S(core, sizeof mask_, mask_.data());
  }
}

CoreSet CoreSet::of_this_thread() {
  CoreSet cores;
  sched_getaffinity(0, sizeof mask_, cores.mask_.data());
  return cores;
}

CoreSet CoreSet::of_main_thread() {
  CoreSet cores;
  sched_getaffinity(getpid(), sizeof mask_, cores.mask_.data());
  return cores;
}

std::vector<int> CoreSet::numbers() const {
  std::vector<int> cores;
  const auto count = static_cast<size_t>(CPU_COUNT_S(sizeof mask_, mask_.data()));
  for (int core = 0; cores.size() < count; ++core) {
    if (CPU_ISSET_S(core, sizeof mask_, mask_.data())) {
      cores.push_back(core);
    }
  }
  return cores;
}

bool CoreSet::includes(const CoreSet& other) const {
  const CoreSet both = *this | other;
  return CPU_EQUAL_S(sizeof mask_, mask_.data(), both.mask_.data());
}

CoreSet CoreSet::operator|(const CoreSet& other) const {
  CoreSet both;
  CPU_OR_S(sizeof mask_, both.mask_.data(), mask_.data(), other.mask_.data());
  return both;
}

void CoreSet::confine(pthread_t thread) const {
  pthread_setaffinity_np(thread, sizeof mask_, mask_.data());  // It refuses an empty mask, and changes nothing.
}

SchedulingPriority scheduling_priority() {
  // The kernel's sched_attr, which glibc declares only from 2.41. One call gives what would take three.
  struct {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    std::array<uint64_t, 3> deadline_times;
  } attributes{};
  syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0);
  return {attributes.policy, attributes.nice, attributes.priority};
}

BlockedSignals::BlockedSignals() {
  sigset_t blocked;
  sigfillset(&blocked);
  // These concern the thread itself: a crash handler or a profiler must still get them.
  for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT, SIGPROF}) {
    sigdelset(&blocked, own);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, &outer_);
}

BlockedSignals::~BlockedSignals() {
  pthread_sigmask(SIG_SETMASK, &outer_, nullptr);
}

}  // namespace tercel
