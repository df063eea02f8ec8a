#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "tercel/devices.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel {

/// Lets a device's workloads use some of the host's memory where it lies. One thread at a time uses a borrower.
class TERCEL_API IBorrower {
 public:
  virtual ~IBorrower() = default;

  /// On the device. Workloads may be made on it at any time, and executed between `borrow` and `give_back`.
  virtual const ITensorHandle& tensor() const = 0;

  /// The host leaves this memory alone until the `wait` after `give_back`. By then the device has let go of it.
  virtual void borrow(void* memory) = 0;

  /// Does nothing if nothing is borrowed.
  virtual void give_back() = 0;
};

/// Memory that is not the host's, and one queue of work on it, done in order. The workloads of a backend that has a
/// device get all their tensors there, and only queue their work; the planner adds the copies, and does the waiting.
///
/// Every method may be called from many threads. A failure is an `Error` of kind `Device`, on which a session that is
/// not strict runs again without the backend.
class TERCEL_API IDevice {
 public:
  virtual ~IDevice() = default;

  /// A dense tensor with no values yet. It keeps the device alive.
  virtual std::unique_ptr<ITensorHandle> allocate(const TensorInfo& info) const = 0;

  /// The most bytes that one tensor may have. A larger arena is allocated in parts.
  virtual size_t largest_allocation() const { return SIZE_MAX; }

  /// A part of a tensor on this device.
  virtual std::unique_ptr<ITensorHandle> sub_tensor(const TensorInfo& info, const ITensorHandle& parent,
                                                    size_t byte_offset, int64_t row_stride) const = 0;

  /// Whether two dense tensors on this device share memory.
  virtual bool overlap(const ITensorHandle& a, const ITensorHandle& b) const = 0;

  /// These two queue a copy of a dense tensor. The host's memory is in use until the next `wait`.
  virtual void upload(const void* source, ITensorHandle& target) const = 0;
  virtual void download(const ITensorHandle& source, void* target) const = 0;

  /// If so, values that cross its border are borrowed from the host, and not copied.
  virtual bool shares_host_memory() const { return false; }

  /// For a dense tensor. Called only if the device shares the host's memory.
  virtual std::unique_ptr<IBorrower> make_borrower(const TensorInfo& /*info*/, bool /*writes*/) const { return {}; }

  /// Returns when all that was queued has been done.
  virtual void wait() const = 0;

  /// Calls `queue_work`, waits, and returns the seconds that the device spent on that work. By default the host times
  /// it.
  virtual double time(const std::function<void()>& queue_work) const;
};

/// A dense tensor with no values yet, on the device that the "opencl" backend takes with these options. Unlike
/// `CLTensor`, it needs no link to that backend.
TERCEL_API std::unique_ptr<ITensorHandle> allocate_on_device(const TensorInfo& info, const DeviceOptions& options);

}  // namespace tercel
