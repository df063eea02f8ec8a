#include "core/large_pages.h"

#include <algorithm>
#include <new>
#include <span>

#include <sys/mman.h>
#include <unistd.h>

#include "core/aligned_memory.h"
#include "core/raw_bytes.h"

namespace tercel {
namespace {

constexpr size_t kLargePage = size_t{2} << 20;
constexpr size_t kRegionBytes = size_t{64} << 20;

// A region starts with this much on small pages, so that a small model does not pay for a large one.
constexpr size_t kSmallPagesBytes = size_t{1} << 20;

// The sanitizer can watch only the heap.
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
constexpr size_t kLeastRegionPart = SIZE_MAX;
#else
constexpr size_t kLeastRegionPart = size_t{16} << 10;
#endif

size_t bytes_to_boundary(const std::byte* address, size_t boundary) {
  return -reinterpret_cast<uintptr_t>(address) % boundary;
}

/// Addresses that are given out once each. They take memory only while they are in use.
class Region {
 public:
  explicit Region(size_t bytes) : mapped_bytes_(bytes + kSmallPagesBytes + kLargePage) {
    void* mapping = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
      throw std::bad_alloc();
    }
    mapping_ = static_cast<std::byte*>(mapping);
    const std::span all(mapping_, mapped_bytes_);
    free_ = all.subspan(bytes_to_boundary(mapping_ + kSmallPagesBytes, kLargePage));
    madvise(free_.data() + kSmallPagesBytes, free_.size() - kSmallPagesBytes, MADV_HUGEPAGE);  // Only a wish.
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { munmap(mapping_, mapped_bytes_); }

  bool has_room(size_t bytes) const { return bytes + kCacheLine <= free_.size(); }

  std::span<std::byte> take(size_t bytes) {
    const std::span part = free_.subspan(bytes_to_boundary(free_.data(), kCacheLine), bytes);
    free_ = {std::to_address(part.end()), std::to_address(free_.end())};
    return part;
  }

 private:
  size_t mapped_bytes_;
  std::byte* mapping_;
  std::span<std::byte> free_;
};

class RegionPart final : public TensorHandle {
 public:
  RegionPart(std::shared_ptr<Region> region, std::span<std::byte> part)
      : TensorHandle(raw_bytes(part.size()), part.data()), region_(std::move(region)), part_(part) {}
  RegionPart(const RegionPart&) = delete;
  RegionPart& operator=(const RegionPart&) = delete;

  /// Gives back the pages that it shares with no other part.
  ~RegionPart() override {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const std::span pages = part_.subspan(std::min(bytes_to_boundary(part_.data(), page), part_.size()));
    madvise(pages.data(), pages.size() / page * page, MADV_DONTNEED);
  }

 private:
  std::shared_ptr<Region> region_;
  std::span<std::byte> part_;
};

}  // namespace

std::unique_ptr<ITensorHandle> allocate_on_large_pages(size_t bytes) {
  if (bytes < kLeastRegionPart) {
    return std::make_unique<ScopedTensorHandle>(raw_bytes(bytes));
  }
  thread_local std::weak_ptr<Region> latest;
  std::shared_ptr<Region> region = latest.lock();
  if (!region || !region->has_room(bytes)) {
    latest = region = std::make_shared<Region>(std::max(bytes, kRegionBytes));
  }
  return std::make_unique<RegionPart>(region, region->take(bytes));
}

}  // namespace tercel
