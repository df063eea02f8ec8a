#include "backends/opencl/buffer.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

std::shared_ptr<const CLRuntime> required(std::shared_ptr<const CLRuntime> runtime) {
  if (!runtime) {
    fail(ErrorKind::InvalidArgument, "a tensor's runtime is null");
  }
  return runtime;
}

}  // namespace

Buffer::Buffer(std::shared_ptr<const CLRuntime> runtime, size_t bytes, const void* values)
    : runtime_(required(std::move(runtime))) {
  // Drivers allocate lazily, and some then end the process, so the limits are checked here.
  Driver& own = driver();
  if (bytes > own.device.largest_buffer_bytes || own.allocated_bytes + bytes > own.device.memory_bytes) {
    fail(ErrorKind::Device,
         "{} has too little memory for a buffer of {} bytes: it has {}, of which {} are in use, and a buffer may have "
         "{}",
         quote(own.device.name), bytes, own.device.memory_bytes, own.allocated_bytes.load(),
         own.device.largest_buffer_bytes);
  }
  const bool copies = values != nullptr && bytes != 0;
  memory_ = create("allocating a buffer", own.api.clReleaseMemObject, own.api.clCreateBuffer, own.context.get(),
                   CL_MEM_READ_WRITE | (copies ? CL_MEM_COPY_HOST_PTR : 0), std::max<size_t>(bytes, 1),
                   copies ? const_cast<void*>(values) : nullptr);
  counted_bytes_ = bytes;
  own.allocated_bytes += bytes;
}

Buffer::Buffer(std::shared_ptr<const CLRuntime> runtime, cl_mem memory) : runtime_(required(std::move(runtime))) {
  const Api& api = driver().api;
  if (memory == nullptr || query<cl_context>(api.clGetMemObjectInfo, memory, CL_MEM_CONTEXT) != runtime_->context() ||
      query<cl_mem_object_type>(api.clGetMemObjectInfo, memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) {
    fail(ErrorKind::InvalidArgument, "the memory {}",
         memory == nullptr ? "is null" : "is not a buffer of the runtime's context");
  }
  host_address_ = query<uintptr_t>(api.clGetMemObjectInfo, memory, CL_MEM_HOST_PTR);
  check(api.clRetainMemObject(memory), "retaining a buffer");
  memory_ = {memory, api.clReleaseMemObject};
}

Buffer::Buffer(std::shared_ptr<const CLRuntime> runtime) : runtime_(std::move(runtime)), is_borrowed_(true) {}

Buffer::~Buffer() {
  driver().allocated_bytes -= counted_bytes_;
}

const CLTensor& tensor_on(const CLRuntime& runtime, const ITensorHandle& handle) {
  const auto* tensor = dynamic_cast<const CLTensor*>(&handle);
  if (tensor == nullptr || tensor->device() != &runtime) {
    fail(ErrorKind::InvalidArgument, "the {} tensor is {}", to_string(handle.info()),
         tensor == nullptr ? "not a CLTensor" : "of another CLRuntime");
  }
  return *tensor;
}

int64_t spanned_elements(const TensorInfo& info, int64_t row_stride) {
  const int64_t elements = info.elements();
  return elements == 0 ? 0 : checked_add(checked_mul(elements / info.channels() - 1, row_stride), info.channels());
}

}  // namespace tercel::opencl
