// Static memory planning. All of a plan's intermediate tensors lie in one arena, and two may share bytes if no step
// uses both. Finding the smallest such layout is NP-hard, so this uses the heuristic known as greedy by size: take the
// tensors from the largest down, and put each at the lowest offset that is free for its whole lifetime. With A (4 KiB,
// steps 0 to 1), B (2 KiB, steps 1 to 2) and C (3 KiB, steps 2 to 3), A goes to 0, C also to 0, and B to 4 KiB. That
// makes 6 KiB, which is the floor: the most bytes that are live at one step.
//
// Greedy by size compares the tensors that are live together in pairs. Where those are too many, a best-fit allocator
// goes through the steps instead.

#include "runtime/planning/arena_layout.h"

#include <algorithm>
#include <limits>
#include <map>
#include <new>
#include <numeric>
#include <set>
#include <utility>

#include "core/aligned_memory.h"

namespace tercel {
namespace {

// Placed lifetimes are listed under each span of this many steps that they touch. Finding the neighbours of a
// lifetime then takes time for its own length, not for the whole graph's.
constexpr size_t kStepsPerSpan = 16;

constexpr int kAttempts = 8;

// Placing the largest first compares the lifetimes of each span in pairs. Real models need a tenth of this many.
constexpr double kPairsForGraph = 1 << 20;
constexpr double kPairsForLifetime = 256;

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

bool are_crowded(std::span<const Lifetime> lifetimes, size_t steps) {
  std::vector<double> counts(steps / kStepsPerSpan + 2);
  for (const Lifetime& lifetime : lifetimes) {
    ++counts[lifetime.first / kStepsPerSpan];
    --counts[lifetime.last / kStepsPerSpan + 1];
  }
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return std::inner_product(counts.begin(), counts.end(), counts.begin(), 0.0) >
         kPairsForGraph + kPairsForLifetime * static_cast<double>(lifetimes.size());
}

/// The free parts of an arena that has no end.
class FreeList {
 public:
  FreeList() { add(0, std::numeric_limits<size_t>::max()); }

  /// Best fit: from the smallest block that is large enough. Returns the offset.
  size_t take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      throw std::bad_alloc();
    }
    const size_t start = fit->second;
    add(start + bytes, remove(ends_.find(start)));
    return start;
  }

  void give_back(size_t start, size_t bytes) {
    const auto next = ends_.find(start + bytes);
    const size_t end = next != ends_.end() ? remove(next) : start + bytes;
    if (const auto after = ends_.lower_bound(start); after != ends_.begin() && std::prev(after)->second == start) {
      start = std::prev(after)->first;
      remove(std::prev(after));
    }
    add(start, end);
  }

 private:
  void add(size_t start, size_t end) {
    if (start != end) {
      ends_.emplace(start, end);
      by_size_.emplace(end - start, start);
    }
  }

  /// Returns its end.
  size_t remove(std::map<size_t, size_t>::iterator block) {
    const auto [start, end] = *block;
    by_size_.erase({end - start, start});
    ends_.erase(block);
    return end;
  }

  std::map<size_t, size_t> ends_;  // By start.
  std::set<std::pair<size_t, size_t>> by_size_;
};

/// Goes through the steps as malloc and free would. That may waste more, but its time does not depend on how many are
/// live.
ArenaLayout place_step_by_step(std::span<const Lifetime> lifetimes) {
  const auto sorted_by = [&](size_t Lifetime::*step) {
    std::vector<size_t> order(lifetimes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t index) { return lifetimes[index].*step; });
    return order;
  };
  const std::vector<size_t> by_end = sorted_by(&Lifetime::last);
  auto ended = by_end.begin();
  ArenaLayout layout{.offsets = std::vector<size_t>(lifetimes.size())};
  FreeList free_list;
  for (const size_t index : sorted_by(&Lifetime::first)) {
    for (; lifetimes[*ended].last < lifetimes[index].first; ++ended) {
      if (lifetimes[*ended].bytes != 0) {
        free_list.give_back(layout.offsets[*ended], padded(lifetimes[*ended].bytes));
      }
    }
    layout.offsets[index] = free_list.take(padded(lifetimes[index].bytes));
    layout.bytes = std::max(layout.bytes, layout.offsets[index] + padded(lifetimes[index].bytes));
  }
  return layout;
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

ArenaLayout place_largest_first(std::span<const Lifetime> lifetimes, size_t steps, size_t floor_bytes) {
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
  return best;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes) {
  if (lifetimes.empty()) {
    return {};
  }
  const size_t steps = std::ranges::max(lifetimes, {}, &Lifetime::last).last + 1;
  const size_t floor_bytes = most_live_bytes(lifetimes, steps);
  ArenaLayout layout = are_crowded(lifetimes, steps) ? place_step_by_step(lifetimes)
                                                     : place_largest_first(lifetimes, steps, floor_bytes);
  layout.floor_bytes = floor_bytes;
  return layout;
}

std::vector<ArenaPart> lay_out_arena_in_parts(std::span<const Lifetime> lifetimes, size_t most_bytes) {
  std::vector<ArenaPart> parts;
  std::vector<size_t> left(lifetimes.size());
  std::iota(left.begin(), left.end(), 0);
  while (!left.empty()) {
    const std::vector<size_t> indices = std::exchange(left, {});
    std::vector<Lifetime> placed(indices.size());
    std::ranges::transform(indices, placed.begin(), [&](size_t index) { return lifetimes[index]; });
    const ArenaLayout whole = lay_out_arena(placed);
    ArenaPart part{{}, {.floor_bytes = parts.empty() ? whole.floor_bytes : 0}};
    for (size_t position = 0; position < indices.size(); ++position) {
      const size_t offset = whole.offsets[position];
      const size_t end = offset + padded(placed[position].bytes);
      if (end > most_bytes && offset != 0) {
        left.push_back(indices[position]);
        continue;
      }
      part.lifetimes.push_back(indices[position]);
      part.layout.offsets.push_back(offset);
      part.layout.bytes = std::max(part.layout.bytes, end);
    }
    parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace tercel
