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

  /// Empty where Ctrl-C is not watched.
  const std::stop_source& source() const { return source_; }

 private:
  std::stop_source source_{std::nostopstate};
  struct sigaction displaced_ {};
};

/// Calls `function` with a stop token and without the GIL. Ctrl-C makes it raise KeyboardInterrupt. The caller's
/// source, if there is one, stops it too.
template <typename Function>
decltype(auto) run_interruptibly(const std::stop_source* callers, Function&& function) {
  try {
    const InterruptWatch watch;
    const std::stop_token asked = callers != nullptr ? callers->get_token() : std::stop_token();
    const std::stop_callback forward(asked, [&] { std::stop_source(watch.source()).request_stop(); });
    const WithoutGil unlocked;
    return function(watch.source().stop_possible() ? watch.source().get_token() : asked);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled && PyErr_CheckSignals() != 0) {
      nb::raise_python_error();
    }
    throw;
  }
}

}  // namespace tercel::python
