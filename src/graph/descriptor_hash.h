#pragma once

#include <cstddef>
#include <functional>

#include "tercel/sdk/descriptors.h"

namespace tercel {

inline size_t mix(size_t hash, size_t value) {
  return (hash ^ value) * 0x9E3779B97F4A7C15 + (hash >> 29);
}

inline size_t mix(size_t hash, const Shape& extents) {
  for (const int64_t extent : extents) {
    hash = mix(hash, static_cast<size_t>(extent));
  }
  return hash;
}

/// Covers only the fields in which many operations on one tensor tend to differ, as an unrolled loop's slices do.
inline size_t hash_of(const Descriptor& descriptor) {
  const size_t hash = mix(0, descriptor.index());
  if (const auto* slice = std::get_if<SliceDescriptor>(&descriptor)) {
    return mix(mix(hash, slice->starts), slice->shape);
  }
  if (const auto* pad = std::get_if<PadDescriptor>(&descriptor)) {
    return mix(mix(hash, pad->before), pad->after);
  }
  if (const auto* unary = std::get_if<ElementwiseUnaryDescriptor>(&descriptor)) {
    return mix(mix(hash, std::hash<float>()(unary->alpha)), std::hash<float>()(unary->beta));
  }
  return hash;
}

}  // namespace tercel
