#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tercel {

/// Memory that is in use from one step to another, both included.
struct Lifetime {
  size_t bytes;
  size_t first;
  size_t last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  ///< One for each lifetime, on a cache line.
  size_t bytes = 0;
  size_t floor_bytes = 0;  ///< The most that is live at one step, which no layout can beat.
};

/// Places the lifetimes so that no two that share a step share a byte.
ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes);

struct ArenaPart {
  std::vector<size_t> lifetimes;  ///< The indices of those that it holds, in the order of the layout's offsets.
  ArenaLayout layout;
};

/// The same in as many parts as it takes for none to pass `most_bytes`, unless one lifetime does. The first part has
/// the floor of them all.
std::vector<ArenaPart> lay_out_arena_in_parts(std::span<const Lifetime> lifetimes, size_t most_bytes);

}  // namespace tercel
