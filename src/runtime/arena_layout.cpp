#include "runtime/arena_layout.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/aligned_memory.h"

namespace tercel {
namespace {

// Placed lifetimes are listed under each span of this many steps that they touch. Finding the neighbours of a
// lifetime then takes time for its own length, not for the whole graph's.
constexpr size_t kStepsPerSpan = 16;

constexpr int kAttempts = 8;

size_t padded(size_t bytes) {
  return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

size_t most_live_bytes(std::span<const Lifetime> lifetimes, size_t steps) {
  std::vector<size_t> change(steps + 1);  // Wraps below zero, and back in the running sum.
  for (const Lifetime& lifetime : lifetimes) {
    change[lifetime.first] += padded(lifetime.bytes);
    change[lifetime.last + 1] -= padded(lifetime.bytes);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return std::ranges::max(change);
}

/// Puts each lifetime in turn at the lowest offset that is free for all its steps.
ArenaLayout place_in_order(std::span<const Lifetime> lifetimes, std::span<const size_t> order, size_t steps) {
  ArenaLayout layout{.offsets = std::vector<size_t>(lifetimes.size())};
  std::vector<std::vector<size_t>> placed(steps / kStepsPerSpan + 1);
  std::vector<std::pair<size_t, size_t>> taken;
  for (const size_t index : order) {
    const Lifetime& lifetime = lifetimes[index];
    taken.clear();
    for (size_t span = lifetime.first / kStepsPerSpan; span <= lifetime.last / kStepsPerSpan; ++span) {
      for (const size_t other : placed[span]) {
        const size_t meeting = std::max(lifetime.first, lifetimes[other].first);
        if (meeting <= std::min(lifetime.last, lifetimes[other].last) && meeting / kStepsPerSpan == span) {
          taken.emplace_back(layout.offsets[other], layout.offsets[other] + padded(lifetimes[other].bytes));
        }
      }
      placed[span].push_back(index);
    }
    std::ranges::sort(taken);
    size_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (start >= offset + padded(lifetime.bytes)) {
        break;
      }
      offset = std::max(offset, end);
    }
    layout.offsets[index] = offset;
    layout.bytes = std::max(layout.bytes, offset + padded(lifetime.bytes));
  }
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes) {
  if (lifetimes.empty()) {
    return {};
  }
  const size_t steps = std::ranges::max(lifetimes, {}, &Lifetime::last).last + 1;
  const size_t floor_bytes = most_live_bytes(lifetimes, steps);

  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return lifetimes[index].bytes; });

  // Largest first usually reaches the floor. Where it does not, what stuck out above the floor gets first choice in
  // the next attempt.
  ArenaLayout best{.bytes = std::numeric_limits<size_t>::max()};
  for (int attempt = 0; attempt < kAttempts && best.bytes > floor_bytes + floor_bytes / 32; ++attempt) {
    ArenaLayout layout = place_in_order(lifetimes, order, steps);
    std::ranges::stable_partition(
        order, [&](size_t index) { return layout.offsets[index] + lifetimes[index].bytes > floor_bytes; });
    if (layout.bytes < best.bytes) {
      best = std::move(layout);
    }
  }
  best.floor_bytes = floor_bytes;
  return best;
}

}  // namespace tercel
