#include "core/aligned_memory.h"

#include <new>

#include "core/pages.h"

namespace tercel {
namespace {

constexpr std::align_val_t kBlockAlignment{kCacheLine};

/// malloc keeps freed blocks of up to 32 MiB for reuse. That spares page faults, which are worth sparing for a block
/// too small for huge pages, unless there is a limit to keep.
bool is_mapped(size_t bytes, const MemoryMeter* meter) {
  return !kUsesOnlyTheHeap && bytes >= (meter != nullptr ? size_t{64} << 10 : kLargePage);
}

}  // namespace

std::byte* allocate_block(size_t bytes, MemoryMeter* meter) {
  if (meter != nullptr) {
    meter->add(bytes);
  }
  try {
    return is_mapped(bytes, meter) ? map_pages_to_fill(bytes)
                                   : static_cast<std::byte*>(::operator new(bytes, kBlockAlignment));
  } catch (const std::bad_alloc&) {
    if (meter != nullptr) {
      meter->remove(bytes);
    }
    throw;
  }
}

void free_block(std::byte* block, size_t bytes, MemoryMeter* meter) {
  is_mapped(bytes, meter) ? unmap_pages(block, bytes) : ::operator delete(block, kBlockAlignment);
  if (meter != nullptr) {
    meter->remove(bytes);
  }
}

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  const MeterPtr meter = current_meter();
  return {allocate_block(bytes, meter.get()),
          [bytes, meter](std::byte* block) { free_block(block, bytes, meter.get()); }};
}

}  // namespace tercel
