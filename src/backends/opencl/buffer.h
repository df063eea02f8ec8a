#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "backends/opencl/driver.h"
#include "tercel/cl/tensor.h"

namespace tercel::opencl {

/// An OpenCL buffer, which keeps its runtime alive.
class Buffer {
 public:
  /// Allocates, and copies `values` in if they are given. Throws if the device has too little memory.
  Buffer(std::shared_ptr<const CLRuntime> runtime, size_t bytes, const void* values = nullptr);

  /// Retains a caller's buffer.
  Buffer(std::shared_ptr<const CLRuntime> runtime, cl_mem memory);

  /// For a ZeroCopyBuffer: it has no memory, except between `hold` and `release`.
  explicit Buffer(std::shared_ptr<const CLRuntime> runtime);

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  static const std::shared_ptr<const Buffer>& of(const CLTensor& tensor) { return tensor.buffer_; }

  static CLTensor tensor(std::shared_ptr<const Buffer> buffer, const TensorInfo& info) {
    return {info, std::move(buffer)};
  }

  void hold(Owned<cl_mem> memory) { memory_ = std::move(memory); }
  Owned<cl_mem> release() { return std::move(memory_); }

  /// Whether it is a ZeroCopyBuffer's, so that its cl_mem changes with each run.
  bool is_borrowed() const { return is_borrowed_; }

  const CLRuntime& runtime() const { return *runtime_; }
  Driver& driver() const { return Driver::of(*runtime_); }
  cl_mem memory() const { return memory_.get(); }

  /// Of a caller's buffer that is made on the host's memory, which may be less aligned than a driver's. Otherwise 0.
  uintptr_t host_address() const { return host_address_; }

 private:
  std::shared_ptr<const CLRuntime> runtime_;
  Owned<cl_mem> memory_{nullptr, nullptr};
  uintptr_t host_address_ = 0;
  size_t counted_bytes_ = 0;
  bool is_borrowed_ = false;
};

/// Throws unless the handle is a CLTensor of this runtime.
const CLTensor& tensor_on(const CLRuntime& runtime, const ITensorHandle& handle);

/// From the first element of a tensor to just past its last.
int64_t spanned_elements(const TensorInfo& info, int64_t row_stride);

}  // namespace tercel::opencl
