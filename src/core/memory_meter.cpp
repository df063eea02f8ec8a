#include "core/memory_meter.h"

#include "core/errors.h"

namespace tercel {
namespace {

// The ceiling is 1.25 times the limit plus this. The process is promised twice as much, of which the rest is for what
// no meter sees: the library's code, the threads' stacks, and small blocks on the heap.
constexpr size_t kMeterAllowance = size_t{8} << 20;

thread_local const MeterPtr* meter_of_this_thread = nullptr;

size_t least_limit_for(size_t bytes) {
  return bytes <= kMeterAllowance ? 0 : bytes - kMeterAllowance - (bytes - kMeterAllowance) / 5;
}

}  // namespace

void MemoryMeter::add(size_t bytes) {
  if (const size_t total = bytes_ += bytes; least_limit_for(total) > limit_) {
    bytes_ -= bytes;
    ++refusals_;
    fail(ErrorKind::MemoryLimit,
         "the session needs {} bytes or more, since it would hold {} for a moment, but its memory limit is {}",
         least_limit_for(total), total, limit_);
  }
}

bool MemoryMeter::has_room_for(size_t bytes) const {
  return least_limit_for(bytes_ + bytes) <= limit_;
}

MeterPtr current_meter() {
  return meter_of_this_thread != nullptr ? *meter_of_this_thread : nullptr;
}

MeterScope::MeterScope(MeterPtr meter)
    : meter_(std::move(meter)), outer_(std::exchange(meter_of_this_thread, &meter_)) {}

MeterScope::~MeterScope() {
  meter_of_this_thread = outer_;
}

MemoryCharge::~MemoryCharge() {
  if (meter_) {
    meter_->remove(bytes_);
  }
}

void MemoryCharge::add(size_t bytes) {
  if (meter_) {
    meter_->add(bytes);
    bytes_ += bytes;
  }
}

}  // namespace tercel
