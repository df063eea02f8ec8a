#include "runtime/execution/result_pool.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <vector>

#include "core/aligned_memory.h"
#include "core/fork.h"
#include "system/pages.h"

namespace tercel {
namespace {

// malloc serves smaller results without faults. Larger ones lie on huge pages, where faults are few.
constexpr size_t kLeastPooledBytes = size_t{4} << 10;
constexpr size_t kMostPooledBytes = size_t{32} << 20;

constexpr size_t kLeastMappedBytes = size_t{64} << 10;

// A block's last huge page may be nearly empty, which from here on wastes little in proportion.
constexpr size_t kLeastHugePagedBytes = size_t{16} << 20;

// This much is kept even if the latest run had no use for it, for shapes that alternate.
constexpr size_t kSparePoolBytes = size_t{2} << 20;
constexpr size_t kMostPoolBytes = size_t{512} << 20;
constexpr size_t kMostPoolBlocks = 1024;
constexpr uint64_t kMostIdleRuns = 16;

bool is_pooled(size_t bytes) {
  return bytes >= kLeastPooledBytes && bytes <= kMostPooledBytes;
}

bool is_mapped_class(size_t bytes) {
  return !kUsesOnlyTheHeap && bytes >= kLeastMappedBytes;
}

std::byte* new_class_block(size_t bytes) {
  return !is_mapped_class(bytes)        ? allocate_block(bytes, nullptr)
         : bytes < kLeastHugePagedBytes ? map_sparse_pages(bytes)
                                        : map_pages_to_fill(bytes);
}

void delete_class_block(std::byte* block, size_t bytes) {
  is_mapped_class(bytes) ? unmap_pages(block, bytes) : free_block(block, bytes, nullptr);
}

}  // namespace

size_t size_class(size_t bytes) {
  // The sanitizer would miss an overrun into the spare part.
  return is_pooled(bytes) && !kUsesOnlyTheHeap ? std::bit_ceil(bytes) : bytes;
}

std::shared_ptr<std::byte> allocate_size_class(size_t bytes) {
  return {new_class_block(bytes), [bytes](std::byte* block) { delete_class_block(block, bytes); }};
}

class ResultPool::FreeBlocks {
 public:
  FreeBlocks() { blocks_.reserve(kMostPoolBlocks); }  // So that freeing a result never allocates.
  FreeBlocks(const FreeBlocks&) = delete;
  FreeBlocks& operator=(const FreeBlocks&) = delete;

  ~FreeBlocks() {
    for (const Block& block : blocks_) {
      delete_class_block(block.start, block.bytes);
    }
  }

  void start_run(const Demand& demand) {
    const std::lock_guard lock(mutex_);
    ++runs_;
    // Twice, since another caller's results may come back before the next run takes any.
    most_bytes_ = std::min(2 * demand.bytes + kSparePoolBytes, kMostPoolBytes);
    size_t unwanted_bytes = 0;
    for (const Block& block : blocks_) {
      unwanted_bytes += (block.bytes & demand.classes) == 0 ? block.bytes : 0;
    }
    for (Block& block : blocks_) {
      const bool is_wanted = (block.bytes & demand.classes) != 0;
      if (runs_ - block.freed_at > kMostIdleRuns ||
          (is_wanted ? bytes_ - unwanted_bytes > most_bytes_ : unwanted_bytes > kSparePoolBytes)) {
        bytes_ -= block.bytes;
        unwanted_bytes -= is_wanted ? 0 : block.bytes;
        delete_class_block(std::exchange(block.start, nullptr), block.bytes);
      }
    }
    std::erase_if(blocks_, [](const Block& block) { return block.start == nullptr; });
  }

  /// The most recently freed, which may still be in the processor's cache. Null if there is none.
  std::byte* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), bytes, &Block::bytes);
    if (found == blocks_.rend()) {
      return nullptr;
    }
    std::byte* start = found->start;
    blocks_.erase(found.base() - 1);
    bytes_ -= bytes;
    return start;
  }

  bool try_keep(std::byte* start, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (blocks_.size() == kMostPoolBlocks || bytes_ + bytes > most_bytes_) {
      return false;
    }
    blocks_.push_back({start, bytes, runs_});
    bytes_ += bytes;
    return true;
  }

 private:
  struct Block {
    std::byte* start;
    size_t bytes;
    uint64_t freed_at;
  };

  Mutex mutex_;
  std::vector<Block> blocks_;  // The oldest first.
  size_t bytes_ = 0;
  size_t most_bytes_ = 0;
  uint64_t runs_ = 0;
};

void ResultPool::Demand::add(size_t result_bytes) {
  if (is_pooled(result_bytes)) {
    classes |= size_class(result_bytes);
    bytes += size_class(result_bytes);
  }
}

ResultPool::ResultPool(bool has_memory_limit)
    : free_(has_memory_limit || kUsesOnlyTheHeap ? nullptr : std::make_shared<FreeBlocks>()) {}

void ResultPool::start_run(const Demand& demand) {
  if (free_) {
    free_->start_run(demand);
  }
}

Tensor ResultPool::allocate(const TensorInfo& info) {
  const MeterScope callers_memory(nullptr);
  if (!free_) {
    return {info.type, info.shape};
  }
  const size_t bytes = size_class(info.bytes());
  if (!is_pooled(bytes)) {
    return Tensor::share(info.type, info.shape, allocate_aligned(bytes));
  }
  const auto give_back = [pool = std::weak_ptr(free_), bytes](std::byte* block) {
    if (const std::shared_ptr<FreeBlocks> alive = pool.lock(); !alive || !alive->try_keep(block, bytes)) {
      delete_class_block(block, bytes);
    }
  };
  std::byte* recycled = free_->take(bytes);
  return Tensor::share(info.type, info.shape,
                       std::shared_ptr<std::byte>(recycled != nullptr ? recycled : new_class_block(bytes), give_back));
}

}  // namespace tercel
