#pragma once

#include <atomic>
#include <cstddef>
#include <future>
#include <mutex>
#include <vector>

#include "backends/opencl/queue.h"

namespace tercel::opencl {

/// Copies between the host and a device. For a device with memory of its own, small ones go through pinned memory,
/// which spares the driver a round trip for each. Large ones gain nothing by that.
class Transfers {
 public:
  Transfers(const Api& api, cl_context context, const Queue& queue, bool pins)
      : api_(api), context_(context), queue_(queue), pins_(pins) {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  /// As in IDevice.
  /// Pinning takes a millisecond or two, which a session can spend on planning.
  void start_pinning();

  void upload(const void* source, cl_mem target, size_t offset, size_t bytes);
  void download(cl_mem source, size_t offset, size_t bytes, void* target);
  void wait();

  /// In both directions, so far.
  size_t copied_bytes() const { return copied_bytes_; }

 private:
  /// A download that `wait` must still copy out of the pinned buffer.
  struct Delivery {
    void* target;
    const void* pinned;
    size_t bytes;
  };

  void pin();

  /// Takes room in the pinned buffer until the next `wait`. Null if the copy should be direct.
  std::byte* reserve(size_t bytes);

  const Api& api_;
  cl_context context_;
  const Queue& queue_;
  const bool pins_;
  std::mutex mutex_;
  Owned<cl_mem> buffer_{nullptr, nullptr};
  std::byte* pinned_ = nullptr;
  size_t used_ = 0;
  std::vector<Delivery> deliveries_;
  std::atomic<size_t> copied_bytes_ = 0;
  std::future<void> pinning_;
};

}  // namespace tercel::opencl
