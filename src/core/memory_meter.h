#pragma once

// Allocation accounting, for sessions with a memory limit.
//
// A session's budget (runtime/execution/memory_budget.h) admits a plan by the weights and arena that it states. But
// there is transient memory too: to fold and pack weights, to convert inputs, in the reference backend, and for the
// plans themselves. So each large allocation of a call is also counted on the session's *meter*, which the call puts in
// a thread-local variable. The meter refuses the allocation that would pass a ceiling of 1.25 times the limit plus 8
// MiB.

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace tercel {

class MemoryMeter {
 public:
  explicit MemoryMeter(size_t limit) : limit_(limit) {}

  /// Throws ErrorKind::MemoryLimit, and counts nothing, if the total would pass the ceiling.
  void add(size_t bytes);
  void remove(size_t bytes) { bytes_ -= bytes; }

  /// Whether `add` would succeed now.
  bool has_room_for(size_t bytes) const;

  /// How often `add` has thrown.
  size_t refusals() const { return refusals_; }

 private:
  size_t limit_;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> refusals_ = 0;
};

using MeterPtr = std::shared_ptr<MemoryMeter>;

/// The meter of this thread's call, or null if that has no limit.
MeterPtr current_meter();

/// While it lasts, this thread's allocations go on `meter`, which may be null.
class MeterScope {
 public:
  explicit MeterScope(MeterPtr meter);
  MeterScope(const MeterScope&) = delete;
  MeterScope& operator=(const MeterScope&) = delete;
  ~MeterScope();

 private:
  MeterPtr meter_;
  const MeterPtr* outer_;
};

/// Counts memory that is allocated in many small parts, by an estimate, for as long as this lasts.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(size_t bytes) { add(bytes); }
  MemoryCharge(MemoryCharge&& other) noexcept : meter_(std::move(other.meter_)), bytes_(other.bytes_) {}
  ~MemoryCharge();

  MemoryCharge& operator=(MemoryCharge&& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  void add(size_t bytes);

 private:
  MeterPtr meter_ = current_meter();
  size_t bytes_ = 0;
};

}  // namespace tercel
