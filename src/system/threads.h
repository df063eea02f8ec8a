#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tercel {

using ThreadHandle = void*;

/// Linux's usual size. musl would give a thread 128 KiB, and macOS 512.
inline constexpr size_t kThreadStackBytes = size_t{8} << 20;

/// Starts a thread that is never joined. It takes none of the signals that are sent to the process, for which the
/// program may be waiting on a thread of its own. Empty if the process is at its limit on threads.
std::optional<ThreadHandle> start_thread(void (*function)(void*), void* argument);

/// It means this thread only while this thread uses it.
ThreadHandle this_thread_handle();

/// For debuggers and profilers.
void name_this_thread(const char* name);

/// A futex: sleeps if `word` holds `value`, until it is woken or the time is up. It may also return for no reason.
void sleep_while(const std::atomic<uint32_t>& word, uint32_t value,
                 std::optional<std::chrono::milliseconds> timeout = std::nullopt);
void wake_one(const std::atomic<uint32_t>& word);

/// What a new thread inherits of its creator's standing with the scheduler.
struct SchedulingPriority {
  uint32_t policy = 0;
  int32_t nice = 0;
  uint32_t real_time = 0;

  auto operator<=>(const SchedulingPriority&) const = default;
};

/// This thread's.
SchedulingPriority scheduling_priority();

/// Has fork() call these, where there is such a call. Any may be null. False if memory has run out.
bool call_around_forks(void (*before)(), void (*after_in_parent)(), void (*after_in_child)());

}  // namespace tercel
