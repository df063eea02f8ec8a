#pragma once

// What a new thread inherits from the one that starts it.

#include <array>
#include <csignal>
#include <cstdint>
#include <vector>

#include <pthread.h>
#include <sched.h>

namespace tercel {

/// A CPU affinity mask. Only `numbers` allocates.
class CoreSet {
 public:
  CoreSet() = default;
  explicit CoreSet(const std::vector<int>& numbers);

  static CoreSet of_this_thread();
  static CoreSet of_main_thread();

  std::vector<int> numbers() const;
  bool includes(const CoreSet& other) const;
  CoreSet operator|(const CoreSet& other) const;

  /// Keeps a thread on these cores, if there are any and it may.
  void confine(pthread_t thread) const;

 private:
  std::array<cpu_set_t, 8> mask_{};  // One set holds 1,024 cores.
};

struct SchedulingPriority {
  uint32_t policy = 0;
  int32_t nice = 0;
  uint32_t real_time = 0;

  auto operator<=>(const SchedulingPriority&) const = default;
};

/// This thread's.
SchedulingPriority scheduling_priority();

/// While it lasts, this thread takes none of the signals that are sent to the process, and a thread that it starts
/// never does. The program may be waiting for them on a thread of its own, with `sigwait`.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals();

 private:
  sigset_t outer_{};
};

}  // namespace tercel
