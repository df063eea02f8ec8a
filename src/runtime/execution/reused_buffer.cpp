#include "runtime/execution/reused_buffer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/raw_bytes.h"
#include "system/pages.h"

namespace tercel {

bool is_worth_trimming(size_t held_bytes, size_t needed_bytes) {
  constexpr size_t kLeastTrimmedBytes = size_t{4} << 20;  // Less is not worth the page faults of taking it back.
  return held_bytes >= 2 * needed_bytes + kLeastTrimmedBytes;
}

bool ReusedBuffer::holds(size_t needed, const IDevice* device) const {
  return handle_ && needed <= bytes_ && handle_->device() == device;
}

Memory ReusedBuffer::memory() const {
  return handle_->device() != nullptr ? Memory{.on_device = handle_.get()} : Memory{.host = handle_->map_for_writing()};
}

void ReusedBuffer::reserve(size_t needed, const IDevice* device) {
  if (!holds(needed, device)) {
    *this = {};  // Frees first, so that the old and the new memory are never held together.
    handle_ = allocate_bytes(needed, device);
    bytes_ = needed;
  }
  touched_bytes_ = std::max(touched_bytes_, needed);
  recent_bytes_ = std::max(recent_bytes_, needed);
}

bool ReusedBuffer::trim() {
  const size_t needed = std::exchange(recent_bytes_, 0);
  if (!is_worth_trimming(touched_bytes_, needed)) {
    return false;
  }
  if (handle_->device() != nullptr) {
    *this = {};
    return true;
  }
  discard_pages(std::span(static_cast<std::byte*>(memory().host), bytes_).subspan(needed));
  touched_bytes_ = needed;
  return false;
}

}  // namespace tercel
