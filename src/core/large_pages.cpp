#include "core/large_pages.h"

#include <algorithm>
#include <span>

#include "core/aligned_memory.h"
#include "core/raw_bytes.h"
#include "system/pages.h"

namespace tercel {
namespace {

constexpr size_t kRegionBytes = size_t{64} << 20;

// A region starts with this much on small pages, so that a small model does not pay for a huge one.
constexpr size_t kSmallPagesBytes = size_t{1} << 20;

constexpr size_t kLeastRegionPart = size_t{16} << 10;

/// A bump allocator over one mapping. Addresses are never reused, and take memory only while they are in use.
class Region {
 public:
  explicit Region(size_t bytes)
      : mapped_bytes_(bytes + kSmallPagesBytes + kLargePage), mapping_(map_pages(mapped_bytes_)) {
    const std::span all(mapping_, mapped_bytes_);
    free_ = all.subspan(bytes_to_boundary(mapping_ + kSmallPagesBytes, kLargePage));
    prefer_huge_pages(free_.subspan(kSmallPagesBytes));
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { unmap_pages(mapping_, mapped_bytes_); }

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
  ~RegionPart() override { discard_pages(part_); }

 private:
  std::shared_ptr<Region> region_;
  std::span<std::byte> part_;
};

}  // namespace

std::unique_ptr<ITensorHandle> allocate_on_large_pages(size_t bytes) {
  // The system may fill the gaps between a region's parts with huge pages, which no meter would see.
  if (kUsesOnlyTheHeap || bytes < kLeastRegionPart || current_meter()) {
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
