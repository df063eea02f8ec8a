#include "graph/constants/queued_weights.h"

#include <algorithm>
#include <utility>

#include "core/raw_bytes.h"
#include "tercel/error.h"

namespace tercel {
namespace {

// Copying this much takes several times as long as a wait, and no memory limit notices it.
constexpr size_t kMostQueuedBytes = size_t{1} << 20;

}  // namespace

QueuedWeights::~QueuedWeights() {
  try {
    wait();
  } catch (const Error&) {
    return;  // Another error is on its way.
  }
}

void QueuedWeights::add(const IDevice& device, std::shared_ptr<const ITensorHandle> source) {
  if (device_ != &device) {
    wait();
  }
  device_ = &device;
  bytes_ += source->info().bytes();
  sources_.push_back(std::move(source));
  if (bytes_ >= kMostQueuedBytes) {
    wait();
  }
}

std::shared_ptr<ITensorHandle> QueuedWeights::stage(const IDevice& device, const TensorInfo& info) {
  const size_t room = std::min(kMostQueuedBytes, device.largest_allocation());
  if (info.bytes() == 0 || info.bytes() > room) {
    return nullptr;
  }
  if (staging_ && staging_->device() != &device) {
    wait();
    staging_.reset();
  }
  if (!staging_) {
    staging_ = allocate_bytes(room, &device);
  }
  return device.sub_tensor(info, *staging_, 0, info.channels());
}

void QueuedWeights::wait() {
  if (const IDevice* device = std::exchange(device_, nullptr)) {
    device->wait();
  }
  sources_.clear();
  bytes_ = 0;
}

}  // namespace tercel
