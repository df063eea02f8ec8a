#pragma once

// Locks that survive fork().
//
// A forked child has a copy of all memory, but only the thread that forked. A std::mutex that another thread held
// stays locked for ever, and what that thread was changing stays half changed. So every lock here is one of two kinds:
//
// - `Mutex` and `ForkGuard`, for short critical sections. A pthread_atfork handler makes fork() wait until no other
//   thread is inside one, as a writer waits for the readers of a read-write lock.
// - `LongMutex`, for long ones, which fork() does not wait for. It records the fork generation of its holder, and a
//   child, whose generation is higher, finds it free. The child then does the work again, so the holder must publish
//   its result all at once, under a `ForkGuard`.
//
// For example, a thread packs weights under a `LongMutex`, into a buffer of its own, and stores the pointer under a
// `ForkGuard`. A child that is forked at any moment sees either no pointer and a free lock, or the finished weights.

#include <atomic>
#include <cstdint>
#include <mutex>

namespace tercel {

/// The number of forks between the process that loaded the library and this one.
uint32_t fork_generation();

/// While one exists, fork() on another thread waits. They may nest. Hold one across the initialisation of a
/// function's static variable too, since the compiler guards that with a lock of its own. Never wait for a
/// `LongMutex` meanwhile, or call the program's code, which may be waiting for the thread that forks.
class ForkGuard {
 public:
  ForkGuard() { enter(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() { leave(); }

  static void enter();
  static void leave();
};

/// For short sections. It is a `ForkGuard` while it is held, so no child inherits it locked.
class Mutex {
 public:
  void lock() {
    ForkGuard::enter();
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    ForkGuard::leave();
  }

 private:
  std::mutex mutex_;
};

/// For long sections. In a child it is free, whoever held it in the parent.
class LongMutex {
 public:
  /// Throws if this thread's call is cancelled while it waits.
  void lock();
  bool try_lock();
  void unlock();

 private:
  static constexpr uint32_t kFree = ~uint32_t{0};

  std::atomic<uint32_t> holders_generation_ = kFree;
  std::atomic<uint32_t> waiters_ = 0;
};

}  // namespace tercel
