#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tercel/sdk/device.h"

namespace tercel {

/// Keeps the tensors that a device's queue has yet to read, as weights are uploaded and packed. A wait costs more than
/// a small weight does, so those share one.
class QueuedWeights {
 public:
  QueuedWeights() = default;
  QueuedWeights(const QueuedWeights&) = delete;
  QueuedWeights& operator=(const QueuedWeights&) = delete;

  /// Waits, but reports no failure: that is for `wait`.
  ~QueuedWeights();

  /// After work that reads `source` has been queued. It waits if much is kept by now.
  void add(const IDevice& device, std::shared_ptr<const ITensorHandle> source);

  void wait();

  /// Room for a small weight until it is packed, or null for a large one. The queue works in order, so each in turn can
  /// have the same bytes, which spares the driver an allocation.
  std::shared_ptr<ITensorHandle> stage(const IDevice& device, const TensorInfo& info);

 private:
  const IDevice* device_ = nullptr;
  std::vector<std::shared_ptr<const ITensorHandle>> sources_;
  size_t bytes_ = 0;
  std::unique_ptr<ITensorHandle> staging_;
};

}  // namespace tercel
