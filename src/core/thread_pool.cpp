#include "core/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/available_cpus.h"
#include "core/errors.h"
#include "core/fast_cores.h"

namespace tercel {
namespace {

// Spans the serial steps between two parallel ones, and the gap between back-to-back runs. Waking a sleeping thread
// takes about 50 microseconds, so a longer wait would have little to gain.
constexpr std::chrono::microseconds kSpinTime{1000};

/// Polls for a few microseconds, then lets another thread have the core, in case there are more threads than cores.
template <typename Condition>
bool poll(Condition condition) {
  for (int attempt = 0; attempt < 256; ++attempt) {
    if (condition()) {
      return true;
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

struct Team::Worker {
  enum State : uint32_t { kIdle, kSleeping, kPosted, kRunning };

  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

  void post() {
    if (state.exchange(kPosted) == kSleeping) {
      syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1);
    }
  }

  /// A worker that has not started by the time the tasks are done is not waited for.
  void finish() {
    if (!change(kPosted, kIdle)) {
      while (!poll([&] { return state.load() != kRunning; })) {
      }
    }
  }

  void wait_for_post() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!poll([&] { return state.load() == kPosted; })) {
      if (std::chrono::steady_clock::now() > deadline && change(kIdle, kSleeping)) {
        while (state.load() == kSleeping) {
          syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, kSleeping, nullptr);
        }
        return;
      }
    }
  }

  [[noreturn]] void serve(const std::vector<int>& cores) {
    stay_on(cores);
    pthread_setname_np(pthread_self(), "tercel");
    while (true) {
      wait_for_post();
      if (change(kPosted, kRunning)) {
        set_float_mode(team->float_mode_);
        team->work(share, thread);
        state.store(kIdle);
      }
    }
  }

  Share share{.worker = this};
  std::atomic<State> state = kIdle;
  Team* team = nullptr;
  int thread = 0;
};

class Team::Pool {
 public:
  /// Never destroyed, since its threads run until the process ends.
  static Pool& shared() {
    static Pool& pool = *new Pool;
    return pool;
  }

  void lend(Team& team) {
    const std::lock_guard lock(mutex_);
    while (team.size_ < team.wanted_ && (!idle_.empty() || start_worker(team.wanted_))) {
      Worker* worker = idle_.back();
      idle_.pop_back();
      worker->team = &team;
      worker->thread = team.size_++;
      worker->share.neighbour = std::exchange(team.callers_share_.neighbour, &worker->share);
    }
  }

  /// In the reverse order of lending, so that the next team gives each worker the same rows, which its cache holds.
  void take_back(Team& team) {
    const std::lock_guard lock(mutex_);
    for (Share* share = team.callers_share_.neighbour; share->worker != nullptr; share = share->neighbour) {
      idle_.push_back(share->worker);
    }
  }

 private:
  Pool() {
    pthread_atfork([] { shared().mutex_.lock(); }, [] { shared().mutex_.unlock(); },
                   [] {  // A forked child has none of the threads.
                     shared().idle_.clear();
                     shared().workers_.clear();
                     shared().mutex_.unlock();
                   });
  }

  bool start_worker(int team_size) {
    if (static_cast<int>(workers_.size()) + 1 >= std::max(cpus_, team_size)) {
      return false;
    }
    idle_.reserve(workers_.size() + 1);
    workers_.reserve(workers_.size() + 1);
    auto worker = std::make_unique<Worker>();
    // Teams take the earliest workers first, and one fast core is left for the caller.
    const bool is_fast = workers_.size() + 1 < fast_cores_.size();
    try {
      std::thread(&Worker::serve, worker.get(), is_fast ? fast_cores_ : std::vector<int>()).detach();
    } catch (const std::system_error&) {
      return false;  // The process is at its limit on threads. Fewer give the same results.
    }
    idle_.push_back(workers_.emplace_back(std::move(worker)).get());
    return true;
  }

  const int cpus_ = available_cpus();
  const std::vector<int> fast_cores_ = fast_cores(allowed_cores());
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
};

Team::~Team() {
  if (size_ > 1) {
    Pool::shared().take_back(*this);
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
    Pool::shared().lend(*this);
  }
  closure_ = closure;
  function_ = function;
  float_mode_ = current_float_mode();
  Share* share = &callers_share_;
  for (int64_t member = 0; member < size_; ++member, share = share->neighbour) {
    share->next.store(count * member / size_, std::memory_order_relaxed);
    share->end = count * (member + 1) / size_;
  }
  const int64_t helpers = std::min<int64_t>(size_, count) - 1;
  const auto for_each_helper = [&](void (Worker::*action)()) {
    Share* helper = callers_share_.neighbour;
    for (int64_t member = 0; member < helpers; ++member, helper = helper->neighbour) {
      (helper->worker->*action)();
    }
  };
  for_each_helper(&Worker::post);
  work(callers_share_, 0);
  for_each_helper(&Worker::finish);
  if (failed_.load()) {
    failed_.store(false);
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Team::work(Share& own, int thread) noexcept {
  try {
    Share* share = &own;
    do {
      for (int64_t index = 0; (index = share->next.fetch_add(1, std::memory_order_relaxed)) < share->end;) {
        throw_if_cancelled();
        function_(closure_, index, thread);
      }
      share = share->neighbour;
    } while (share != &own);
  } catch (...) {
    if (!failed_.exchange(true)) {
      failure_ = std::current_exception();
    }
  }
}

}  // namespace tercel
