#include "interrupt.h"

#include <atomic>

namespace tercel::python {
namespace {

// A handler may still be running on another thread when a run ends, so no source is ever freed. A new one is needed
// only after a stop.
std::atomic<std::stop_source*> interrupt_source = new std::stop_source;

/// The engine only polls its token. With no callbacks to call, `request_stop` is one atomic update.
void on_interrupt(int /*signal*/) {
  PyErr_SetInterrupt();
  interrupt_source.load()->request_stop();
}

// `signal.getsignal` wraps this in enum look-ups that would double the cost of a small run.
nb::handle get_signal_handler;
nb::handle default_interrupt_handler;

bool is_main_thread() {
  thread_local const bool is_main = [] {
    const nb::module_ threading = nb::module_::import_("threading");
    return threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
  }();
  return is_main;
}

bool has_default_handler() {
  return get_signal_handler(SIGINT).is(default_interrupt_handler);
}

}  // namespace

void prepare_interrupt_watch() {
  const nb::module_ signals = nb::module_::import_("_signal");
  get_signal_handler = nb::getattr(signals, "getsignal").release();
  default_interrupt_handler = nb::getattr(signals, "default_int_handler").release();
}

InterruptWatch::InterruptWatch() {
  if (!is_main_thread() || !has_default_handler()) {
    return;
  }
  if (interrupt_source.load()->stop_requested()) {
    interrupt_source = new std::stop_source;
  }
  source_ = *interrupt_source.load();
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGINT, &action, &displaced_);
}

InterruptWatch::~InterruptWatch() {
  if (source_.stop_possible()) {
    sigaction(SIGINT, &displaced_, nullptr);
  }
}

}  // namespace tercel::python
