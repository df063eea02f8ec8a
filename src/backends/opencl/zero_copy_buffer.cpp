#include "backends/opencl/zero_copy_buffer.h"

#include <utility>

#include "core/errors.h"

namespace tercel::opencl {
namespace {

/// Kernels are chosen before the memory is known, for a buffer that is aligned to their widest read.
bool can_use_in_place(const void* memory) {
  return reinterpret_cast<uintptr_t>(memory) % sizeof(cl_uint4) == 0;
}

}  // namespace

ZeroCopyBuffer::ZeroCopyBuffer(std::shared_ptr<const CLRuntime> runtime, const TensorInfo& info, bool writes)
    : buffer_(std::make_shared<Buffer>(std::move(runtime))), tensor_(Buffer::tensor(buffer_, info)), writes_(writes) {}

void ZeroCopyBuffer::borrow(void* memory) {
  Driver& driver = buffer_->driver();
  const size_t bytes = tensor_.info().bytes();
  if (bytes > driver.device.largest_buffer_bytes) {
    fail(ErrorKind::Device, "{} has too little memory for a buffer of {} bytes: a buffer may have {}",
         quote(driver.device.name), bytes, driver.device.largest_buffer_bytes);
  }
  const cl_mem_flags access = writes_ ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  // A driver may refuse any memory of the host's.
  Owned<cl_mem> made(
      can_use_in_place(memory)
          ? driver.api.clCreateBuffer(driver.context.get(), access | CL_MEM_USE_HOST_PTR, bytes, memory, nullptr)
          : nullptr,
      driver.api.clReleaseMemObject);
  is_in_place_ = made != nullptr;
  buffer_->hold(is_in_place_ ? std::move(made)
                             : create("allocating a buffer", driver.api.clReleaseMemObject, driver.api.clCreateBuffer,
                                      driver.context.get(), access, bytes, nullptr));
  memory_ = memory;
  if (!is_in_place_) {
    driver.transfers.upload(memory, buffer_->memory(), 0, bytes);
  }
}

void ZeroCopyBuffer::give_back() {
  const Owned<cl_mem> held = buffer_->release();  // The driver keeps it until the commands that use it are done.
  if (!held || !writes_) {
    return;
  }
  Driver& driver = buffer_->driver();
  const size_t bytes = tensor_.info().bytes();
  if (!is_in_place_) {
    return driver.transfers.download(held.get(), 0, bytes, memory_);
  }
  // Only a mapping promises that the host sees what the device wrote.
  cl_int status = CL_SUCCESS;
  void* mapped = driver.api.clEnqueueMapBuffer(driver.queue.get(), held.get(), CL_FALSE, CL_MAP_READ, 0, bytes, 0,
                                               nullptr, nullptr, &status);
  check(status, "giving the host's memory back");
  // The host has its values even if this is refused, as Rusticl 22 does for the host's own memory.
  driver.api.clEnqueueUnmapMemObject(driver.queue.get(), held.get(), mapped, 0, nullptr, nullptr);
}

}  // namespace tercel::opencl
