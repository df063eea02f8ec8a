#include "core/fork.h"

#include <chrono>
#include <thread>

#include "core/cancellation.h"
#include "system/threads.h"

namespace tercel {
namespace {

constexpr int kForking = -1;
constexpr std::chrono::microseconds kForkPollTime{50};

// A stop may be requested from a signal handler, where a callback that woke a waiter could deadlock. So waiters poll.
constexpr std::chrono::milliseconds kCancellationPollTime{5};

std::atomic<uint32_t> forks_so_far = 0;
std::atomic<int> guards_of_all_threads = 0;  // Or kForking.
thread_local int guards_of_this_thread = 0;

void before_fork() {
  for (int own = guards_of_this_thread; !guards_of_all_threads.compare_exchange_strong(own, kForking);
       own = guards_of_this_thread) {
    std::this_thread::sleep_for(kForkPollTime);
  }
}

void after_fork() {
  guards_of_all_threads = guards_of_this_thread;
}

void after_fork_in_child() {
  ++forks_so_far;
  after_fork();
}

[[maybe_unused]] const bool kForkHandlers = call_around_forks(before_fork, after_fork, after_fork_in_child);

}  // namespace

uint32_t fork_generation() {
  return forks_so_far;
}

void ForkGuard::enter() {
  for (int count = guards_of_all_threads;
       count == kForking || !guards_of_all_threads.compare_exchange_weak(count, count + 1);) {
    if (count == kForking) {
      std::this_thread::sleep_for(kForkPollTime);
      count = guards_of_all_threads;
    }
  }
  ++guards_of_this_thread;
}

void ForkGuard::leave() {
  --guards_of_this_thread;
  --guards_of_all_threads;
}

void LongMutex::lock() {
  const uint32_t generation = fork_generation();
  while (holders_generation_.exchange(generation) == generation) {
    ++waiters_;
    sleep_while(holders_generation_, generation, kCancellationPollTime);
    --waiters_;
    throw_if_cancelled();
  }
}

bool LongMutex::try_lock() {
  const uint32_t generation = fork_generation();
  return holders_generation_.exchange(generation) != generation;
}

void LongMutex::unlock() {
  holders_generation_ = kFree;
  if (waiters_ != 0) {
    wake_one(holders_generation_);
  }
}

}  // namespace tercel
