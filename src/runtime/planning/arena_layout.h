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

}  // namespace tercel
