#pragma once

#include <cstddef>
#include <utility>

#include "tercel/sdk/queue_descriptors.h"
#include "tercel/sdk/scheduler.h"

namespace tercel {

/// One operation, ready to execute on one backend. Only one thread at a time uses a workload.
class TERCEL_API IWorkload {
 public:
  virtual ~IWorkload() = default;

  /// Should not allocate: ask for scratch in the Offer.
  virtual void execute(IScheduler& scheduler) = 0;

  /// On a device, called after the wait that follows `execute`. Throws if the data was wrong, as an index can be.
  virtual void check() {}

  /// Called if a run fails after `execute`, for a workload whose output had the memory of an input that outlives the
  /// run, as a cache does. It puts back what it overwrote.
  virtual void roll_back() noexcept {}

  /// Swaps in a handle of the same type, shape and strides, or announces that a handle's memory has moved.
  virtual void replace_input(size_t index, const ITensorHandle& handle) = 0;
  virtual void replace_output(size_t index, ITensorHandle& handle) = 0;
};

namespace detail {
TERCEL_API void check_replacement(const ITensorHandle* current, const ITensorHandle& replacement);
}

/// Holds a queue descriptor, which it validates when constructed.
template <typename QD>
class BaseWorkload : public IWorkload {
 public:
  using Queue = QD;

  explicit BaseWorkload(QD descriptor) : data_(std::move(descriptor)) { data_.validate(data_.parameters); }

  void replace_input(size_t index, const ITensorHandle& handle) override {
    detail::check_replacement(data_.inputs.at(index), handle);
    data_.inputs[index] = &handle;
  }

  void replace_output(size_t index, ITensorHandle& handle) override {
    detail::check_replacement(data_.outputs.at(index), handle);
    data_.outputs[index] = &handle;
  }

  const QD& data() const { return data_; }

 protected:
  QD data_;
};

}  // namespace tercel
