#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/memory_meter.h"

namespace tercel {

inline constexpr size_t kCacheLine = 64;

/// Uninitialised memory that starts on a cache line, and counts on this thread's meter. A large block goes back to the
/// system when it is freed. Throws `std::bad_alloc`, or the meter's error.
std::shared_ptr<std::byte> allocate_aligned(size_t bytes);

/// The same without the shared pointer. Both must be given the same size and the same meter, which may be null.
std::byte* allocate_block(size_t bytes, MemoryMeter* meter);
void free_block(std::byte* block, size_t bytes, MemoryMeter* meter);

/// While one lives, this thread's `allocate_aligned` reuses the middling blocks that it has just freed. It is for a run
/// of large passing copies among small lasting allocations, as when weights are read and packed. malloc would carve the
/// small ones out of each freed block, and so strand one block for every weight.
class BlockRecycler {
 public:
  BlockRecycler();
  BlockRecycler(const BlockRecycler&) = delete;
  BlockRecycler& operator=(const BlockRecycler&) = delete;
  ~BlockRecycler();

 private:
  friend std::shared_ptr<std::byte> allocate_aligned(size_t bytes);

  std::span<std::byte> take(size_t bytes);
  static void give_back(std::span<std::byte> block);

  BlockRecycler* outer_;
  std::array<std::span<std::byte>, 2> spares_ = {};  // A weight as it is stored, and one rearrangement of it.
};

template <typename T>
struct MeteredAllocator {
  using value_type = T;

  MeteredAllocator() = default;
  MeteredAllocator(const MeteredAllocator&) = default;  // So that one that was moved from still has its meter.
  MeteredAllocator& operator=(const MeteredAllocator&) = default;
  template <typename Other>
  MeteredAllocator(const MeteredAllocator<Other>& other) : meter(other.meter) {}

  T* allocate(size_t count) { return reinterpret_cast<T*>(allocate_block(count * sizeof(T), meter.get())); }
  void deallocate(T* block, size_t count) {
    free_block(reinterpret_cast<std::byte*>(block), count * sizeof(T), meter.get());
  }

  bool operator==(const MeteredAllocator&) const = default;

  MeterPtr meter = current_meter();
};

/// For working memory that grows with a tensor, which a session's memory limit must see.
template <typename T>
using MeteredVector = std::vector<T, MeteredAllocator<T>>;

}  // namespace tercel
