#include "tercel/cl/tensor.h"

#include <cstring>
#include <utility>

#include "backends/opencl/buffer.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel {
namespace {

size_t span_in_bytes(const ITensorHandle& tensor) {
  return checked_mul(opencl::spanned_elements(tensor.info(), tensor.row_stride()), size_of(tensor.info().type));
}

void check_fit(const CLTensor& tensor, size_t byte_offset, size_t room) {
  if (tensor.byte_offset() % size_of(tensor.info().type) != 0 || tensor.row_stride() < tensor.info().channels() ||
      byte_offset > room || span_in_bytes(tensor) > room - byte_offset) {
    fail(ErrorKind::InvalidArgument,
         "a {} tensor at byte {}, with rows {} apart, is misaligned or does not fit in {} bytes",
         to_string(tensor.info()), byte_offset, tensor.row_stride(), room);
  }
}

void* map_bytes(const CLTensor& tensor, cl_map_flags flags) {
  if (tensor.info().elements() == 0) {
    return nullptr;
  }
  const opencl::Driver& driver = opencl::Driver::of(*tensor.device());
  cl_int status = CL_SUCCESS;
  void* bytes = driver.api.clEnqueueMapBuffer(driver.queue.get(), tensor.buffer(), CL_TRUE, flags, tensor.byte_offset(),
                                              span_in_bytes(tensor), 0, nullptr, nullptr, &status);
  opencl::check(status, "mapping a tensor");
  return bytes;
}

/// Between host memory whose rows are these many elements apart.
void copy_rows(const TensorInfo& info, const void* source, int64_t source_stride, void* target, int64_t target_stride) {
  const size_t size = size_of(info.type);
  const int64_t elements = info.elements();
  const int64_t run = source_stride == target_stride ? elements : info.channels();
  for (int64_t row = 0; row * run < elements; ++row) {
    std::memcpy(static_cast<std::byte*>(target) + row * target_stride * size,
                static_cast<const std::byte*>(source) + row * source_stride * size, run * size);
  }
}

}  // namespace

CLTensor::CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const TensorInfo& info)
    : info_(info), buffer_(std::make_shared<opencl::Buffer>(runtime, info.bytes())) {}

CLTensor::CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const Tensor& values)
    : info_{values.type(), values.shape()},
      buffer_(std::make_shared<opencl::Buffer>(runtime, values.byte_size(), values.data())) {}

CLTensor::CLTensor(const std::shared_ptr<const CLRuntime>& runtime, const TensorInfo& info, cl_mem buffer,
                   size_t byte_offset)
    : info_(info), buffer_(std::make_shared<opencl::Buffer>(runtime, buffer)), byte_offset_(byte_offset) {
  check_fit(*this, byte_offset, opencl::query<size_t>(buffer_->driver().api.clGetMemObjectInfo, buffer, CL_MEM_SIZE));
}

CLTensor::CLTensor(const TensorInfo& info, const CLTensor& parent, size_t byte_offset, int64_t row_stride)
    : info_(info),
      buffer_(parent.buffer_),
      byte_offset_(parent.byte_offset_ + byte_offset),
      row_stride_(row_stride),
      parent_(&parent) {
  check_fit(*this, byte_offset, span_in_bytes(parent));
}

CLTensor::CLTensor(const TensorInfo& info, std::shared_ptr<const opencl::Buffer> buffer)
    : info_(info), buffer_(std::move(buffer)) {}

CLTensor::~CLTensor() {
  if (mapped_ != nullptr) {
    const opencl::Driver& driver = buffer_->driver();
    driver.api.clEnqueueUnmapMemObject(driver.queue.get(), buffer(), mapped_, 0, nullptr, nullptr);
  }
}

void CLTensor::write(const Tensor& values) {
  if (const TensorInfo given{values.type(), values.shape()}; given != info_) {
    fail(ErrorKind::InvalidArgument, "a {} tensor cannot be written with {}", to_string(info_), to_string(given));
  }
  const void* source = values.data();
  copy_rows(info_, source, info_.channels(), map_for_writing(), row_stride_);
  unmap();
}

Tensor CLTensor::read() const {
  Tensor values(info_.type, info_.shape);
  unmap();  // An earlier mapping would not show what has run since.
  copy_rows(info_, map(), row_stride_, values.mutable_data(), info_.channels());
  unmap();
  return values;
}

cl_mem CLTensor::buffer() const {
  return buffer_->memory();
}

const CLRuntime* CLTensor::device() const {
  return &buffer_->runtime();
}

const void* CLTensor::map() const {
  if (mapped_ == nullptr) {
    mapped_ = map_bytes(*this, CL_MAP_READ);
  }
  return mapped_;
}

void* CLTensor::map_for_writing() {
  if (!mapped_for_writing_) {
    unmap();
    mapped_ = map_bytes(*this, CL_MAP_READ | CL_MAP_WRITE);
    mapped_for_writing_ = true;
  }
  return mapped_;
}

void CLTensor::unmap() const {
  mapped_for_writing_ = false;
  if (void* bytes = std::exchange(mapped_, nullptr)) {
    const opencl::Driver& driver = buffer_->driver();
    opencl::check(driver.api.clEnqueueUnmapMemObject(driver.queue.get(), buffer(), bytes, 0, nullptr, nullptr),
                  "unmapping a tensor");
  }
}

}  // namespace tercel
