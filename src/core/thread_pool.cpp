#include "core/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "core/fork.h"
#include "core/prefetcher.h"
#include "system/cores.h"

namespace tercel {
namespace {

// Spans the serial steps between two parallel ones, and the gap between back-to-back runs. Waking a sleeping thread
// takes about 50 microseconds, so a longer wait would have little to gain.
constexpr std::chrono::microseconds kSpinTime{1000};

// A worker gives up stealing after this many in a row. If each tried all, a loop would cost the square of their number.
constexpr int kMostEmptyRanges = 4;

/// Polls for a few microseconds, then lets another thread have the core, in case there are more threads than cores.
template <typename Condition>
bool poll(Prefetcher& prefetcher, Condition condition) {
  for (int attempt = 0; attempt < 256; ++attempt) {
    if (condition()) {
      return true;
    }
    if (prefetcher.fetch_a_little()) {
      continue;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

struct alignas(kCacheLine) Team::Worker {
  enum State : uint32_t { kIdle, kSleeping, kPosted, kRunning };

  bool change(uint32_t from, State to) { return state.compare_exchange_strong(from, to); }

  void post() {
    if (state.exchange(kPosted) == kSleeping) {
      wake_one(state);
    }
  }

  /// A worker that has not started by the time the tasks are done is not waited for.
  void finish(Prefetcher& callers) {
    if (state.load() != kPosted || !change(kPosted, kIdle)) {
      while (!poll(callers, [&] { return state.load() != kRunning; })) {
      }
    }
  }

  void wait_for_post(Prefetcher& prefetcher) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!poll(prefetcher, [&] { return state.load() == kPosted; })) {
      if (std::chrono::steady_clock::now() > deadline && change(kIdle, kSleeping)) {
        while (state.load() == kSleeping) {
          sleep_while(state, kSleeping);
        }
        return;
      }
    }
  }

  [[noreturn]] void serve() {
    name_this_thread("tercel");
    Prefetcher prefetcher;
    while (true) {
      wait_for_post(prefetcher);
      if (change(kPosted, kRunning)) {
        __builtin_prefetch(&expected);
        set_float_mode(float_mode);
        const CancellationScope scope(team->cancellation_);
        team->work(loop, range, thread);
        prefetcher = expected;
        state.store(kIdle);
      }
    }
  }

  // All that starts a loop is on one cache line, since each line takes 50 to 250 ns to reach another core.
  TaskRange range{.worker = this};
  Loop loop;
  FloatMode float_mode = FloatMode::Ieee;  // The caller's.
  std::atomic<uint32_t> state = kIdle;
  int thread = 0;

  alignas(kCacheLine) Prefetcher expected;
  alignas(kCacheLine) Team* team = nullptr;
  ThreadHandle handle = nullptr;
};

/// A new thread inherits its creator's affinity, signal mask and priority, which must not pass from the first caller to
/// all later ones. So workers may run wherever any caller may, and take no signals. A priority, once lowered, cannot be
/// raised again without privilege, so callers of each priority have a pool of their own.
class Team::Pool {
 public:
  /// A forked child has none of its parent's threads, and so starts pools of its own.
  static Pool& of_this_thread() {
    const std::pair key(fork_generation(), scheduling_priority());
    const ForkGuard guard;
    static Mutex mutex;
    // Never destroyed, since their threads run until the process ends.
    static auto& pools = *new std::map<std::pair<uint32_t, SchedulingPriority>, Pool>;
    const std::lock_guard lock(mutex);
    return pools[key];
  }

  void lend(Team& team) {
    const CoreSet callers_cores = CoreSet::of_this_thread();
    const std::lock_guard lock(mutex_);
    if (cpus_ == 0 || !cores_.includes(callers_cores)) {
      spread_over(cores_ | callers_cores | CoreSet::of_main_thread());
    }
    while (team.size_ < team.wanted_ && (!idle_.empty() || start_worker(team.wanted_))) {
      Worker* worker = idle_.back();
      idle_.pop_back();
      worker->team = &team;
      ++team.size_;
      worker->range.neighbour = std::exchange(team.callers_range_.neighbour, &worker->range);
    }
  }

  /// In the reverse order of lending, so that the next team gives each worker the same rows, which its cache holds.
  void take_back(Team& team) {
    const std::lock_guard lock(mutex_);
    for (TaskRange* range = team.callers_range_.neighbour; range->worker != nullptr; range = range->neighbour) {
      idle_.push_back(range->worker);
    }
  }

 private:
  void spread_over(const CoreSet& cores) {
    fast_cores_ = fast_cores(cores.numbers());
    cpus_ = available_cpus(cores.numbers());
    cores_ = cores;
    for (size_t index = 0; index < workers_.size(); ++index) {
      place_worker(index);
    }
  }

  /// Teams take the earliest workers first, and one fast core is left for the caller.
  void place_worker(size_t index) const {
    if (generation_ == fork_generation()) {
      (index + 1 < fast_cores_.size() ? CoreSet(fast_cores_) : cores_).confine(workers_[index]->handle);
    }
  }

  bool start_worker(int team_size) {
    if (static_cast<int>(workers_.size()) + 1 >= std::max(cpus_, team_size)) {
      return false;
    }
    idle_.reserve(workers_.size() + 1);
    workers_.reserve(workers_.size() + 1);
    auto worker = std::make_unique<Worker>();
    const auto thread = start_thread([](void* started) { static_cast<Worker*>(started)->serve(); }, worker.get());
    if (!thread) {
      return false;  // Fewer give the same results.
    }
    worker->handle = *thread;
    idle_.push_back(workers_.emplace_back(std::move(worker)).get());
    place_worker(workers_.size() - 1);
    return true;
  }

  const uint32_t generation_ = fork_generation();
  Mutex mutex_;
  CoreSet cores_;
  int cpus_ = 0;
  std::vector<int> fast_cores_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
};

Team::~Team() {
  if (size_ > 1) {
    pool_->take_back(*this);
  }
}

void Team::run(int64_t count, const void* closure, TaskFunction function) {
  if (count <= 1 || wanted_ == 1) {
    for (int64_t index = 0; index < count; ++index) {
      throw_if_cancelled();
      function(closure, index, 0);
    }
    return;
  }
  if (size_ < wanted_) {
    pool_ = pool_ != nullptr ? pool_ : &Pool::of_this_thread();
    pool_->lend(*this);
  }
  const Loop loop{closure, function};
  const FloatMode float_mode = current_float_mode();
  const int64_t members = std::min<int64_t>(size_, count);  // The others are not woken, and their ranges are empty.
  TaskRange* range = &callers_range_;
  for (int64_t member = 0; member < size_; ++member, range = range->neighbour) {
    range->next.store(count * std::min(member, members) / members, std::memory_order_relaxed);
    range->end = count * std::min(member + 1, members) / members;
    if (Worker* worker = range->worker) {
      if (const Prefetcher expected(expected_weights_, member, size_); worker->expected != expected) {
        worker->expected = expected;
      }
      worker->loop = loop;
      worker->thread = static_cast<int>(member);
      worker->float_mode = float_mode;
    }
  }
  const auto for_each_helper = [&](const auto& action) {
    TaskRange* helper = callers_range_.neighbour;
    for (int64_t member = 1; member < members; ++member, helper = helper->neighbour) {
      action(*helper->worker);
    }
  };
  for_each_helper([](Worker& helper) { helper.post(); });
  work(loop, callers_range_, 0);
  Prefetcher prefetcher(expected_weights_, 0, size_);
  for_each_helper([&](Worker& helper) { helper.finish(prefetcher); });
  if (failed_.load()) {
    failed_.store(false);
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Team::work(Loop loop, TaskRange& own, int thread) noexcept {
  try {
    // Only the caller must go all the way round, for the tasks of workers that never started.
    const int patience = thread == 0 ? size_ : kMostEmptyRanges;
    TaskRange* range = &own;
    int empty_ranges = 0;
    do {
      ++empty_ranges;
      // Looking first leaves an empty range's cache line shared, where an addition would take it from all the others.
      for (int64_t index = 0; range->next.load(std::memory_order_relaxed) < range->end &&
                              (index = range->next.fetch_add(1, std::memory_order_relaxed)) < range->end;) {
        throw_if_cancelled();
        loop.function(loop.closure, index, thread);
        empty_ranges = 0;
      }
      range = range->neighbour;
    } while (range != &own && empty_ranges < patience);
  } catch (...) {
    if (!failed_.exchange(true)) {
      failure_ = std::current_exception();
    }
  }
}

}  // namespace tercel
