#include "tercel/cl/runtime.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <tuple>

#include "backends/opencl/opencl_backend.h"
#include "backends/opencl/zero_copy_buffer.h"
#include "core/errors.h"

namespace tercel {
namespace {

/// A sub-buffer's bytes are counted in the buffer that it is a part of.
struct ByteRange {
  const void* whole;
  size_t first;
  size_t end;
};

ByteRange bytes_of(const opencl::Api& api, const CLTensor& tensor) {
  if (const auto& buffer = opencl::Buffer::of(tensor); buffer->is_borrowed()) {
    return {buffer.get(), tensor.byte_offset(), tensor.byte_offset() + tensor.info().bytes()};
  }
  auto* whole = opencl::query<cl_mem>(api.clGetMemObjectInfo, tensor.buffer(), CL_MEM_ASSOCIATED_MEMOBJECT);
  const size_t first =
      tensor.byte_offset() + opencl::query<size_t>(api.clGetMemObjectInfo, tensor.buffer(), CL_MEM_OFFSET);
  return {whole != nullptr ? whole : tensor.buffer(), first, first + tensor.info().bytes()};
}

}  // namespace

CLRuntime::CLRuntime(std::unique_ptr<opencl::Driver> driver) : driver_(std::move(driver)) {}

CLRuntime::~CLRuntime() {
  if (opencl::is_driver_lost()) {
    std::ignore = driver_.release();  // Destroying it would wait for builds on threads that are gone.
    return;
  }
  driver_->api.clFinish(queue());  // Drivers do not expect a process to end with work in the queue.
}

std::shared_ptr<CLRuntime> CLRuntime::open(const DeviceOptions& options) {
  const opencl::Api& api = opencl::load_api(options.library);
  static std::mutex mutex;
  static std::vector<std::pair<DeviceOptions, std::weak_ptr<CLRuntime>>> opened;
  const std::lock_guard lock(mutex);
  std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [known_options, known] : opened) {
    if (std::shared_ptr<CLRuntime> runtime = known_options == options ? known.lock() : nullptr) {
      return runtime;
    }
  }
  cl_device_id device = opencl::choose_device(api, options.name);
  auto* platform = opencl::query<cl_platform_id>(api.clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM, reinterpret_cast<intptr_t>(platform)};
  auto context = opencl::create("making a context", api.clReleaseContext, api.clCreateContext, properties.data(), 1,
                                &device, nullptr, nullptr);
  auto queue =
      opencl::create("making a queue", api.clReleaseCommandQueue, api.clCreateCommandQueue, context.get(), device, 0);
  std::shared_ptr<CLRuntime> runtime(
      new CLRuntime(std::make_unique<opencl::Driver>(api, device, std::move(context), std::move(queue), options)));
  opened.emplace_back(options, runtime);
  return runtime;
}

std::shared_ptr<CLRuntime> CLRuntime::on_queue(cl_command_queue queue, const DeviceOptions& options) {
  const opencl::Api& api = opencl::load_api(options.library);
  const auto ask = [&]<typename T>(T, cl_uint what) {
    return opencl::query<T>(api.clGetCommandQueueInfo, queue, what);
  };
  if (queue == nullptr ||
      (ask(cl_command_queue_properties(), CL_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    fail(ErrorKind::InvalidArgument, "the queue {}", queue == nullptr ? "is null" : "must run its commands in order");
  }
  cl_device_id device = ask(cl_device_id(), CL_QUEUE_DEVICE);
  cl_context context = ask(cl_context(), CL_QUEUE_CONTEXT);
  opencl::check(api.clRetainContext(context), "retaining the context");
  opencl::Owned<cl_context> own_context(context, api.clReleaseContext);
  opencl::check(api.clRetainCommandQueue(queue), "retaining the queue");
  opencl::Owned<cl_command_queue> own_queue(queue, api.clReleaseCommandQueue);
  return std::shared_ptr<CLRuntime>(new CLRuntime(
      std::make_unique<opencl::Driver>(api, device, std::move(own_context), std::move(own_queue), options)));
}

cl_device_id CLRuntime::device_id() const {
  return driver_->device.id;
}

cl_context CLRuntime::context() const {
  return driver_->context.get();
}

cl_command_queue CLRuntime::queue() const {
  return driver_->queue.get();
}

std::shared_ptr<const IBackend> CLRuntime::backend(bool compact_weights) const {
  driver_->transfers.start_pinning();
  return std::make_shared<opencl::OpenClBackend>(shared_from_this(), compact_weights);
}

CLRuntime::Usage CLRuntime::usage() const {
  return {driver_->allocated_bytes, driver_->transfers.copied_bytes(), driver_->launches};
}

void CLRuntime::wait() const {
  driver_->transfers.wait();
}

double CLRuntime::time(const std::function<void()>& queue_work) const {
  return driver_->queue.time(queue_work);
}

std::unique_ptr<ITensorHandle> CLRuntime::allocate(const TensorInfo& info) const {
  return std::make_unique<CLTensor>(shared_from_this(), info);
}

size_t CLRuntime::largest_allocation() const {
  return driver_->device.largest_buffer_bytes;
}

std::unique_ptr<ITensorHandle> CLRuntime::sub_tensor(const TensorInfo& info, const ITensorHandle& parent,
                                                     size_t byte_offset, int64_t row_stride) const {
  return std::make_unique<CLTensor>(info, opencl::tensor_on(*this, parent), byte_offset, row_stride);
}

bool CLRuntime::overlap(const ITensorHandle& a, const ITensorHandle& b) const {
  const ByteRange one = bytes_of(driver_->api, opencl::tensor_on(*this, a));
  const ByteRange other = bytes_of(driver_->api, opencl::tensor_on(*this, b));
  return one.whole == other.whole && std::max(one.first, other.first) < std::min(one.end, other.end);
}

void CLRuntime::upload(const void* source, ITensorHandle& target) const {
  const CLTensor& tensor = opencl::tensor_on(*this, target);
  if (const size_t bytes = tensor.info().bytes()) {
    driver_->transfers.upload(source, tensor.buffer(), tensor.byte_offset(), bytes);
  }
}

void CLRuntime::download(const ITensorHandle& source, void* target) const {
  const CLTensor& tensor = opencl::tensor_on(*this, source);
  if (const size_t bytes = tensor.info().bytes()) {
    driver_->transfers.download(tensor.buffer(), tensor.byte_offset(), bytes, target);
  }
}

bool CLRuntime::shares_host_memory() const {
  return driver_->device.shares_host_memory;
}

std::unique_ptr<IBorrower> CLRuntime::make_borrower(const TensorInfo& info, bool writes) const {
  return std::make_unique<opencl::ZeroCopyBuffer>(shared_from_this(), info, writes);
}

}  // namespace tercel
