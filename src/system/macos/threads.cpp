#include "system/threads.h"

#include <pthread.h>
#include <pthread/qos.h>

// The kernel's futex, on which libc++ builds std::atomic's `wait`. That has no timeout.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __ulock_wait(uint32_t operation, const void* address, uint64_t value, uint32_t microseconds);
extern "C" int __ulock_wake(uint32_t operation, const void* address, uint64_t unused);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tercel {
namespace {

constexpr uint32_t kCompareAndWait = 1;

}  // namespace

void name_this_thread(const char* name) {
  pthread_setname_np(name);
}

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value, std::optional<std::chrono::milliseconds> timeout) {
  constexpr uint32_t kForEver = 0;
  __ulock_wait(kCompareAndWait, &word, value, timeout ? static_cast<uint32_t>(timeout->count() * 1000) : kForEver);
}

void wake_one(const std::atomic<uint32_t>& word) {
  __ulock_wake(kCompareAndWait, &word, 0);
}

SchedulingPriority scheduling_priority() {
  return {.policy = qos_class_self()};
}

}  // namespace tercel
