#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/aligned_memory.h"

namespace tercel {

/// Brings the start of one thread's share of some weights into its second-level cache, while it has nothing else to do.
class Prefetcher {
 public:
  Prefetcher() = default;

  Prefetcher(std::span<const std::byte> weights, int64_t thread, int64_t threads) {
    const size_t share = weights.size() / static_cast<size_t>(threads);
    rest_ = weights.subspan(share * static_cast<size_t>(thread), std::min(share, kMostBytes));
  }

  /// Returns false if nothing is left.
  bool fetch_a_little() {
    constexpr size_t kBytes = 8 * kCacheLine;
    if (rest_.size() < kBytes) {
      return false;
    }
    for (size_t at = 0; at < kBytes; at += kCacheLine) {
      __builtin_prefetch(&rest_[at], 0, 2);
    }
    rest_ = rest_.subspan(kBytes);
    return true;
  }

  bool operator==(const Prefetcher& other) const { return rest_.data() == other.rest_.data(); }

 private:
  // It leaves room in the smallest second-level caches.
  static constexpr size_t kMostBytes = 192 << 10;

  std::span<const std::byte> rest_;
};

}  // namespace tercel
