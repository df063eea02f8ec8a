#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tercel/cl/runtime.h"

namespace tercel {

namespace opencl {
class Buffer;
}

/// A tensor in an OpenCL buffer, which it keeps alive. Images are NHWC.
class TERCEL_API CLTensor final : public ITensorHandle {
 public:
  /// Allocates memory, which has no values yet.
  CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const TensorInfo& info);

  /// Allocates memory, and copies a host tensor into it.
  CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const Tensor& values);

  /// Uses the caller's buffer, from `byte_offset` on, and retains it. It must belong to the runtime's context.
  CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const TensorInfo& info, cl_mem buffer,
           size_t byte_offset = 0);

  /// A part of `parent`, such as some channels of each pixel. Throws if its rows overlap, or reach outside the parent.
  CLTensor(const TensorInfo& info, const CLTensor& parent, size_t byte_offset, int64_t row_stride);

  CLTensor(const CLTensor&) = delete;
  CLTensor& operator=(const CLTensor&) = delete;
  ~CLTensor() override;

  /// These two wait for all that was queued before them. `values` has the tensor's type and shape.
  void write(const Tensor& values);
  Tensor read() const;

  cl_mem buffer() const;
  size_t byte_offset() const { return byte_offset_; }

  const TensorInfo& info() const override { return info_; }
  int64_t row_stride() const override { return row_stride_; }
  const ITensorHandle* parent() const override { return parent_; }
  const CLRuntime* device() const override;

  /// Mapping waits for the queue. Unmap the tensor before a function uses it.
  const void* map() const override;
  void* map_for_writing() override;
  void unmap() const override;

 private:
  friend class opencl::Buffer;
  CLTensor(const TensorInfo& info, std::shared_ptr<const opencl::Buffer> buffer);

  TensorInfo info_;
  std::shared_ptr<const opencl::Buffer> buffer_;
  size_t byte_offset_ = 0;
  int64_t row_stride_ = info_.channels();
  const CLTensor* parent_ = nullptr;
  mutable void* mapped_ = nullptr;
  mutable bool mapped_for_writing_ = false;
};

}  // namespace tercel
