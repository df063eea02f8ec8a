#pragma once

#include <csignal>
#include <stop_token>

#include <nanobind/nanobind.h>

#include "gil.h"
#include "tercel/error.h"

namespace tercel::python {

namespace nb = nanobind;

/// Call it once, as the module is imported.
void prepare_interrupt_watch();

/// While this lives, Ctrl-C requests a stop as well as telling Python, which could act only after the run. That is so
/// only where a KeyboardInterrupt is sure to follow: on the main thread, with Python's default handler. Make it with
/// the GIL held.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  const std::stop_token& token() const { return token_; }

 private:
  std::stop_token token_;
  struct sigaction displaced_ {};
};

/// Calls `function` with a stop token and without the GIL. Ctrl-C makes it raise KeyboardInterrupt.
template <typename Function>
decltype(auto) run_interruptibly(Function&& function) {
  try {
    const InterruptWatch watch;
    const WithoutGil unlocked;
    return function(watch.token());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled && PyErr_CheckSignals() != 0) {
      nb::raise_python_error();
    }
    throw;
  }
}

}  // namespace tercel::python
