// A device packs its own weights, so the host's work is to read and fold them, and to call the driver. Those overlap:
// the weights go in batches, in which one thread calls the driver, starting with the smallest, while the others read,
// starting with the largest. Where they meet, the first finds the values ready.

#include "runtime/execution/device_weights.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <vector>

#include "core/memory_meter.h"
#include "core/page_hashes.h"
#include "core/thread_pool.h"
#include "graph/constants/queued_weights.h"
#include "graph/located_error.h"

namespace tercel {
namespace {

// The host's memory for weights on their way to a device. It is small beside what a driver takes.
constexpr size_t kReadAheadBytes = size_t{16} << 20;

const Packing* packing_of(const Plan::Weight& weight) {
  return weight.packing ? &*weight.packing : nullptr;
}

/// Takes at least one from the front of `rest`.
std::span<const size_t> take_batch(std::span<const Plan::Weight> weights, std::span<const size_t>& rest,
                                   size_t most_bytes) {
  size_t count = 0;
  for (size_t bytes = 0; count < rest.size(); ++count) {
    bytes += weights[rest[count]].constant->info().bytes();
    if (count != 0 && bytes > most_bytes) {
      break;
    }
  }
  const std::span batch = rest.first(count);
  rest = rest.subspan(count);
  return batch;
}

}  // namespace

void load_device_weights(std::span<const Plan::Weight> weights, std::span<const size_t> order, int threads,
                         std::span<std::shared_ptr<const ITensorHandle>> memory) {
  std::vector<size_t> on_devices;
  std::ranges::copy_if(order, std::back_inserter(on_devices),
                       [&](size_t index) { return weights[index].device != nullptr; });
  const bool reads_ahead = threads > 1 && !current_meter();  // A memory limit has room for one at a time.
  size_t bytes = 0;
  for (const size_t index : on_devices) {
    bytes += weights[index].constant->info().bytes();
  }
  // One reader keeps ahead through the first batch, while the driver is still starting.
  Team team(std::min(threads, bytes <= kReadAheadBytes ? 2 : kMostReaders));
  QueuedWeights queued;
  for (std::span<const size_t> rest = on_devices; !rest.empty();) {
    const std::span batch = take_batch(weights, rest, reads_ahead ? kReadAheadBytes : 0);
    std::vector<Constant::Values> values(batch.size());
    std::atomic<size_t> next_to_read = 0;
    const auto read = [&] {
      for (size_t position = next_to_read++; position < batch.size(); position = next_to_read++) {
        const Plan::Weight& weight = weights[batch[position]];
        values[position] =
            blame(weight.origin, [&] { return weight.constant->values_to_upload(packing_of(weight), *weight.device); });
      }
    };
    const auto upload = [&] {
      for (size_t position = batch.size(); position-- > 0;) {
        const Plan::Weight& weight = weights[batch[position]];
        memory[batch[position]] =
            blame(weight.origin, [&] { return weight.constant->hold_on(*weight.device, packing_of(weight), queued); });
      }
    };
    const int64_t tasks = reads_ahead ? std::min<int64_t>(team.threads(), std::ssize(batch)) : 1;
    team.parallel_for(tasks, [&](int64_t task, int /*thread*/) { task == 0 ? upload() : read(); });
  }
  queued.wait();
}

}  // namespace tercel
