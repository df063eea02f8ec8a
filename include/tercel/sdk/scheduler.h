#pragma once

#include <cstdint>

#include "tercel/error.h"

namespace tercel {

/// The threads of one run.
class TERCEL_API IScheduler {
 public:
  virtual ~IScheduler() = default;

  /// Calls `task(index, thread)` for each index below `count`, and waits for them all. `thread` is below the
  /// session's thread count, and no two calls with the same one overlap. Neighbouring indices tend to share a thread.
  /// If tasks throw, one of their exceptions is rethrown.
  template <typename Task>
  void parallel_for(int64_t count, const Task& task) {
    run(count, &task,
        [](const void* closure, int64_t index, int thread) { (*static_cast<const Task*>(closure))(index, thread); });
  }

  /// How many threads are likely to share a loop. It may guide the size of tasks, but must not change a result.
  virtual int threads() const { return 1; }

 protected:
  using TaskFunction = void (*)(const void* closure, int64_t index, int thread);

  virtual void run(int64_t count, const void* closure, TaskFunction function) = 0;
};

/// Runs every task on the calling thread.
class TERCEL_API SerialScheduler final : public IScheduler {
 protected:
  void run(int64_t count, const void* closure, TaskFunction function) override {
    for (int64_t index = 0; index < count; ++index) {
      function(closure, index, 0);
    }
  }
};

}  // namespace tercel
