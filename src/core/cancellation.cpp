#include "core/cancellation.h"

#include <utility>

#include "core/errors.h"

namespace tercel {
namespace {

thread_local const Cancellation* current_cancellation = nullptr;

}  // namespace

Cancellation::Cancellation(std::stop_token stop, size_t time_limit_ms)
    : stop_(std::move(stop)), time_limit_ms_(time_limit_ms) {
  if (time_limit_ms_ != 0) {
    start_ = std::chrono::steady_clock::now();
  }
}

void Cancellation::throw_if_due() const {
  if (stop_.stop_requested()) {
    fail(ErrorKind::Cancelled, "the run was cancelled");
  }
  if (time_limit_ms_ != 0) {
    const auto elapsed = std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start_);
    if (std::cmp_greater_equal(elapsed.count(), time_limit_ms_)) {
      fail(ErrorKind::Cancelled, "the time limit of {} ms has passed", time_limit_ms_);
    }
  }
}

CancellationScope::CancellationScope(const Cancellation& cancellation)
    : outer_(std::exchange(current_cancellation, &cancellation)) {}

CancellationScope::~CancellationScope() {
  current_cancellation = outer_;
}

void throw_if_cancelled() {
  if (current_cancellation != nullptr) {
    current_cancellation->throw_if_due();
  }
}

}  // namespace tercel
