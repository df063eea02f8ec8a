#include "system/threads.h"

#include <csignal>
#include <memory>
#include <utility>

#include <pthread.h>

namespace tercel {

std::optional<ThreadHandle> start_thread(void (*function)(void*), void* argument) {
  using Call = std::pair<void (*)(void*), void*>;
  auto call = std::make_unique<Call>(function, argument);
  const auto run = [](void* given) -> void* {
    const Call copy = *std::unique_ptr<Call>(static_cast<Call*>(given));
    copy.first(copy.second);
    return nullptr;
  };
  sigset_t blocked;
  sigfillset(&blocked);
  // These concern the thread itself: a crash handler or a profiler must still get them.
  for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT, SIGPROF}) {
    sigdelset(&blocked, own);
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kThreadStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t callers;
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);  // The thread inherits the mask.
  pthread_t thread{};
  Call* const given = call.release();
  const bool has_started = pthread_create(&thread, &attributes, run, given) == 0;
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  pthread_attr_destroy(&attributes);
  if (!has_started) {
    call.reset(given);
    return std::nullopt;
  }
  return reinterpret_cast<ThreadHandle>(thread);  // NOLINT(performance-no-int-to-ptr)
}

ThreadHandle this_thread_handle() {
  return reinterpret_cast<ThreadHandle>(pthread_self());  // NOLINT(performance-no-int-to-ptr)
}

bool call_around_forks(void (*before)(), void (*after_in_parent)(), void (*after_in_child)()) {
  return pthread_atfork(before, after_in_parent, after_in_child) == 0;
}

}  // namespace tercel
