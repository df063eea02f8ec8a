#pragma once

// The thread pool: fork-join parallel loops with work stealing.
//
// A run is hundreds of short parallel loops, so starting and joining one must cost about a microsecond. All sessions
// share the process's workers, so that several do not oversubscribe the cores. A run makes a `Team`, as in OpenMP: the
// calling thread, and workers that it borrows until the run ends. Between loops they spin, and later sleep on a futex.
//
// A loop's tasks are split into one contiguous range for each thread. So a thread tends to get the same rows in layer
// after layer, and finds them in its own cache. When it has finished its range, it steals from the others'. With 8
// tasks and 2 threads, the caller starts on 0 to 3 and the worker on 4 to 7; if the worker is slow to wake, the caller
// does all eight and does not wait for it.

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <utility>

#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "core/float_mode.h"
#include "tercel/sdk/scheduler.h"

namespace tercel {

/// The calling thread, and workers that it borrows from the process's pool until it is destroyed. Where other
/// teams hold the workers, it makes do with fewer. Once the workers exist, nothing here allocates.
class Team final : public IScheduler {
 public:
  /// Once `cancellation` is due, tasks are skipped and `parallel_for` throws.
  explicit Team(int threads, Cancellation cancellation = {})
      : wanted_(threads), cancellation_(std::move(cancellation)) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() override;

  int threads() const override { return wanted_; }

  void throw_if_cancelled() const { cancellation_.throw_if_due(); }

  /// Names the weights that a later loop will read once, each thread its own share from start to end. A thread that has
  /// to wait fetches the start of its share meanwhile, since such a loop is bound by memory. They are never
  /// dereferenced, and so need not outlive the team.
  void expect_weights(std::span<const std::byte> weights) { expected_weights_ = weights; }

 private:
  class Pool;
  struct Worker;

  /// One thread's range of the tasks, from which the others steal when they have finished their own.
  struct TaskRange {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    TaskRange* neighbour = this;  // A team's ranges form a circular list.
    Worker* worker = nullptr;
  };

  struct Loop {
    const void* closure = nullptr;
    TaskFunction function = nullptr;
  };

  void run(int64_t count, const void* closure, TaskFunction function) override;
  void work(Loop loop, TaskRange& own, int thread) noexcept;

  alignas(kCacheLine) TaskRange callers_range_;
  alignas(kCacheLine) std::span<const std::byte> expected_weights_;

  // No loop writes these, so they stay in every worker's cache.
  alignas(kCacheLine) Pool* pool_ = nullptr;
  int wanted_;
  int size_ = 1;
  Cancellation cancellation_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace tercel
