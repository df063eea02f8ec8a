#include "graph/constants/queued_weights.h"

#include <utility>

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

void QueuedWeights::wait() {
  if (const IDevice* device = std::exchange(device_, nullptr)) {
    device->wait();
  }
  sources_.clear();
  bytes_ = 0;
}

}  // namespace tercel
