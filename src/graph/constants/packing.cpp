// Packing needs a tensor in memory twice: as it is stored, and in the backend's layout. For a model that is mostly one
// matrix that would nearly double the memory limit that it needs. So where the limit has no room for both, packing goes
// out of core: the output is a mapping of a temporary file, whose pages leave the process as they are filled. Then the
// input is freed, and the output is read back.

#include "graph/constants/packing.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/memory_meter.h"
#include "core/raw_bytes.h"
#include "system/open_file.h"
#include "system/pages.h"

namespace tercel {
namespace {

/// Runs each loop in batches, and takes the output's pages out of the process after each batch.
class PagingScheduler final : public IScheduler {
 public:
  PagingScheduler(IScheduler& threads, std::span<std::byte> output) : threads_(threads), output_(output) {}

  int threads() const override { return threads_.threads(); }

 private:
  // One batch's part of the output fits well within the quarter that the meter allows above the limit.
  static constexpr int64_t kBatches = 16;

  void run(int64_t count, const void* closure, TaskFunction function) override {
    const int64_t batch = ceil_div(count, kBatches);
    for (int64_t first = 0; first < count; first += batch) {
      const MemoryCharge resident(static_cast<size_t>(ceil_div(std::ssize(output_), count) * batch));
      threads_.parallel_for(std::min(batch, count - first),
                            [&](int64_t index, int thread) { function(closure, first + index, thread); });
      discard_pages(output_);
    }
  }

  IScheduler& threads_;
  std::span<std::byte> output_;
};

/// A temporary file that holds the packed bytes, or null if there is no disk for one.
std::unique_ptr<OpenFile> pack_to_disk(const ITensorHandle& values, const Packing& packing, IScheduler& scheduler) {
  std::unique_ptr<OpenFile> file = OpenFile::temporary();
  const std::shared_ptr<std::byte> mapping = file ? file->map(packing.bytes) : nullptr;
  if (!mapping) {
    return nullptr;
  }
  PassthroughTensorHandle output(raw_bytes(packing.bytes), mapping.get());
  PagingScheduler paging(scheduler, {mapping.get(), packing.bytes});
  packing.pack(values, output, paging);
  return file;
}

}  // namespace

std::shared_ptr<const ITensorHandle> pack_constant(std::shared_ptr<const ITensorHandle> values, const Packing& packing,
                                                   IScheduler& scheduler) {
  const MeterPtr meter = current_meter();
  if (packing.writes_in_tasks && meter && !meter->has_room_for(packing.bytes)) {
    if (const std::unique_ptr<OpenFile> file = pack_to_disk(*values, packing, scheduler)) {
      values.reset();
      std::shared_ptr<ITensorHandle> packed = allocate_bytes(packing.bytes, nullptr);
      if (!file->read(0, {static_cast<std::byte*>(packed->map_for_writing()), packing.bytes})) {
        fail(ErrorKind::File, "a temporary file has lost the {} bytes of packed weights that it held", packing.bytes);
      }
      return packed;
    }
  }
  std::shared_ptr<ITensorHandle> packed = allocate_bytes(packing.bytes, nullptr);
  packing.pack(*values, *packed, scheduler);
  return packed;
}

}  // namespace tercel
