#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stop_token>

namespace tercel {

/// What ends a call early: the caller's stop token, or a time limit that runs from now.
class Cancellation {
 public:
  Cancellation() = default;
  /// A limit of 0 is none.
  Cancellation(std::stop_token stop, size_t time_limit_ms = 0);

  void throw_if_due() const;

 private:
  std::stop_token stop_;
  size_t time_limit_ms_ = 0;
  std::chrono::steady_clock::time_point start_;
};

/// While it lasts, `throw_if_cancelled` on this thread obeys `cancellation`.
class CancellationScope {
 public:
  explicit CancellationScope(const Cancellation& cancellation);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  const Cancellation* outer_;
};

/// For work that has no scheduler to stop it, and whose time is not bounded by its memory: importing, folding, and
/// the reference's nested loops.
void throw_if_cancelled();

/// For loops whose iterations are too short to look at the clock in each, such as the comparisons of a sort.
class CancellationPoll {
 public:
  /// Counts `steps` of a few nanoseconds each, and calls `throw_if_cancelled` when many have passed.
  void advance(int64_t steps = 1) {
    steps_left_ -= steps;
    if (steps_left_ < 0) {
      steps_left_ = kStepsPerPoll;
      throw_if_cancelled();
    }
  }

  /// A comparison that does as `compare` does, and advances this. Both must outlive it.
  template <typename Compare>
  auto counting(const Compare& compare) {
    return [this, &compare](const auto& a, const auto& b) {
      advance();
      return compare(a, b);
    };
  }

 private:
  static constexpr int64_t kStepsPerPoll = 1 << 14;

  int64_t steps_left_ = kStepsPerPoll;
};

}  // namespace tercel
