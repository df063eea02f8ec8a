#include "backends/opencl/transfers.h"

#include <cstring>
#include <utility>

#include "backends/opencl/cost_model.h"
#include "core/arithmetic.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kPinnedAlignment = 256;

}  // namespace

Transfers::~Transfers() {
  pinning_ = {};  // Waits for it.
  if (pinned_ != nullptr) {
    api_.clEnqueueUnmapMemObject(queue_.get(), buffer_.get(), pinned_, 0, nullptr, nullptr);
    api_.clFinish(queue_.get());
  }
}

void Transfers::pin() {
  if (pinned_ == nullptr) {
    buffer_ = create("pinning memory", api_.clReleaseMemObject, api_.clCreateBuffer, context_,
                     CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, cost::pinned_bytes(), nullptr);
    cl_int status = CL_SUCCESS;
    pinned_ = static_cast<std::byte*>(api_.clEnqueueMapBuffer(queue_.get(), buffer_.get(), CL_TRUE,
                                                              CL_MAP_READ | CL_MAP_WRITE, 0, cost::pinned_bytes(), 0,
                                                              nullptr, nullptr, &status));
    check(status, "pinning memory");
  }
}

void Transfers::start_pinning() {
  check_driver();
  const std::lock_guard lock(mutex_);
  if (pins_ && !pinning_.valid()) {
    // If it fails, the first copy tries again, and reports that.
    pinning_ = std::async(std::launch::async | std::launch::deferred, [this] {
      const std::lock_guard own_lock(mutex_);
      pin();
    });
  }
}

std::byte* Transfers::reserve(size_t bytes) {
  if (!pins_ || bytes > cost::pinned_bytes() - used_ || queue_.is_timing()) {
    return nullptr;
  }
  pin();
  return pinned_ + std::exchange(used_, used_ + round_up(static_cast<int64_t>(bytes), kPinnedAlignment));
}

void Transfers::upload(const void* source, cl_mem target, size_t offset, size_t bytes) {
  check_driver();
  const std::lock_guard lock(mutex_);
  copied_bytes_ += bytes;
  std::byte* pinned = reserve(bytes);
  queue_.add("copying to the device", api_.clEnqueueWriteBuffer, target, CL_FALSE, offset, bytes,
             pinned != nullptr ? std::memcpy(pinned, source, bytes) : source);
}

void Transfers::download(cl_mem source, size_t offset, size_t bytes, void* target) {
  check_driver();
  const std::lock_guard lock(mutex_);
  copied_bytes_ += bytes;
  std::byte* pinned = reserve(bytes);
  queue_.add("copying from the device", api_.clEnqueueReadBuffer, source, CL_FALSE, offset, bytes,
             pinned != nullptr ? pinned : target);
  if (pinned != nullptr) {
    deliveries_.push_back({target, pinned, bytes});
  }
}

void Transfers::wait() {
  // The long wait is outside the lock, so that other threads can queue their runs meanwhile.
  cl_int status = api_.clFinish(queue_.get());
  check_driver();
  const std::lock_guard lock(mutex_);
  if (std::exchange(used_, 0) != 0 && status == CL_SUCCESS) {
    status = api_.clFinish(queue_.get());
  }
  for (const Delivery& delivery : deliveries_) {
    std::memcpy(delivery.target, delivery.pinned, delivery.bytes);
  }
  deliveries_.clear();
  check(status, "running the queue");
}

}  // namespace tercel::opencl
