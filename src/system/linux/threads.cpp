#include "system/threads.h"

#include <array>
#include <ctime>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tercel {

void name_this_thread(const char* name) {
  pthread_setname_np(pthread_self(), name);
}

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value, std::optional<std::chrono::milliseconds> timeout) {
  const int64_t milliseconds = timeout ? timeout->count() : 0;
  const timespec time{.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, timeout ? &time : nullptr);
}

void wake_one(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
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

}  // namespace tercel
