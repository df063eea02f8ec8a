#pragma once

#include <cstddef>

#include "tercel/shape.h"

namespace tercel {

/// Adds a value to a hash. It is for hash tables, and is no defence against chosen collisions.
inline size_t mix(size_t hash, size_t value) {
  return (hash ^ value) * 0x9E3779B97F4A7C15 + (hash >> 29);
}

inline size_t mix(size_t hash, const Shape& extents) {
  for (const int64_t extent : extents) {
    hash = mix(hash, static_cast<size_t>(extent));
  }
  return hash;
}

}  // namespace tercel
