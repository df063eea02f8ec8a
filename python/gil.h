#pragma once

#include <chrono>
#include <exception>
#include <thread>

#include <nanobind/nanobind.h>

namespace tercel::python {

/// Calls `function`, which may wait for the GIL. Before 3.14, Python ends a daemon thread that does so at exit by
/// unwinding it, which aborts the process at the first frame that may not throw. Later versions park it, as this does.
template <typename Function>
decltype(auto) park_at_exit(Function&& function) {
  try {
    return function();
  } catch (...) {
    // That unwinding is no C++ exception, and so has no pointer.
    while (!std::current_exception()) {
      std::this_thread::sleep_for(std::chrono::hours(1));
    }
    throw;
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    park_at_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace tercel::python
