#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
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

  void throw_if_cancelled() const { cancellation_.throw_if_due(); }

 private:
  class Pool;
  struct Worker;

  /// One thread's share of the tasks, which the others help with when they have finished their own.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    Share* neighbour = this;  // A team's shares form a ring.
    Worker* worker = nullptr;
  };

  void run(int64_t count, const void* closure, TaskFunction function) override;
  void work(Share& own, int thread) noexcept;

  Share callers_share_;
  Pool* pool_ = nullptr;
  int wanted_;
  int size_ = 1;
  Cancellation cancellation_;
  const void* closure_ = nullptr;
  TaskFunction function_ = nullptr;
  FloatMode float_mode_ = FloatMode::Ieee;  // The caller's, which workers take on with its tasks.
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace tercel
