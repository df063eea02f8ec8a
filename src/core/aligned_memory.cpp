#include "core/aligned_memory.h"

#include <new>
#include <utility>

#include "system/pages.h"

namespace tercel {
namespace {

constexpr std::align_val_t kBlockAlignment{kCacheLine};
constexpr size_t kLeastMappedBytes = size_t{64} << 10;

thread_local BlockRecycler* current_recycler = nullptr;

/// malloc keeps freed blocks of up to 32 MiB for reuse. That spares page faults, which are worth sparing for a block
/// too small for huge pages, unless there is a limit to keep.
bool is_mapped(size_t bytes, const MemoryMeter* meter) {
  return !kUsesOnlyTheHeap && bytes >= (meter != nullptr ? kLeastMappedBytes : kLargePage);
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

BlockRecycler::BlockRecycler() : outer_(std::exchange(current_recycler, this)) {}

BlockRecycler::~BlockRecycler() {
  current_recycler = outer_;
  for (const std::span<std::byte> spare : spares_) {
    unmap_pages(spare.data(), spare.size());
  }
}

std::span<std::byte> BlockRecycler::take(size_t bytes) {
  const size_t whole_pages = (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
  for (std::span<std::byte>& spare : spares_) {
    if (spare.size() >= whole_pages) {
      shrink_mapping(spare, whole_pages);
      return std::exchange(spare, {}).first(whole_pages);
    }
  }
  return {map_pages(whole_pages), whole_pages};
}

void BlockRecycler::give_back(std::span<std::byte> block) {
  if (current_recycler != nullptr) {
    for (std::span<std::byte>& spare : current_recycler->spares_) {
      if (spare.size() < block.size()) {
        std::swap(spare, block);
      }
    }
  }
  unmap_pages(block.data(), block.size());
}

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  const MeterPtr meter = current_meter();
  if (current_recycler != nullptr && !kUsesOnlyTheHeap && bytes >= kLeastMappedBytes &&
      !is_mapped(bytes, meter.get())) {
    const std::span<std::byte> block = current_recycler->take(bytes);
    return {block.data(), [block](std::byte* /*start*/) { BlockRecycler::give_back(block); }};
  }
  return {allocate_block(bytes, meter.get()),
          [bytes, meter](std::byte* block) { free_block(block, bytes, meter.get()); }};
}

}  // namespace tercel
