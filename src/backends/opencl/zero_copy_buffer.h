#pragma once

#include <memory>

#include "backends/opencl/buffer.h"

namespace tercel::opencl {

/// Zero-copy access to the host's memory, through CL_MEM_USE_HOST_PTR. Each `borrow` makes a new buffer object and
/// `give_back` drops it, since the caller may then free that memory. Misaligned memory is copied instead.
class ZeroCopyBuffer final : public IBorrower {
 public:
  ZeroCopyBuffer(std::shared_ptr<const CLRuntime> runtime, const TensorInfo& info, bool writes);

  const ITensorHandle& tensor() const override { return tensor_; }
  void borrow(void* memory) override;
  void give_back() override;

 private:
  std::shared_ptr<Buffer> buffer_;
  CLTensor tensor_;
  bool writes_;
  bool is_in_place_ = false;
  void* memory_ = nullptr;
};

}  // namespace tercel::opencl
