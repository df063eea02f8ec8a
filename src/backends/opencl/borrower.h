#pragma once

#include <memory>

#include "backends/opencl/buffer.h"

namespace tercel::opencl {

/// Makes a buffer on the host's memory for each loan, and keeps none after it, since the caller may free that memory.
/// What is misaligned is copied instead.
class Borrower final : public IBorrower {
 public:
  Borrower(std::shared_ptr<const CLRuntime> runtime, const TensorInfo& info, bool writes);

  const ITensorHandle& tensor() const override { return tensor_; }
  void borrow(void* memory) override;
  void give_back() override;

 private:
  std::shared_ptr<Buffer> buffer_;
  CLTensor tensor_;
  bool writes_;
  void* memory_ = nullptr;
};

}  // namespace tercel::opencl
