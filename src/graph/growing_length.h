#pragma once

// A length that is data. A language model's key-value cache grows by a position on every step, so exact shapes would
// need a plan for each token. Instead a model is planned once for a range of lengths, such as 257 to 512, and the
// length itself is an input. Every extent that follows the length is planned at its capacity, the end of the range.
//
// For example, with a length of 300, a past [1,3,300,64] is planned as [1,3,512,64] with an offset of 0, and a mask
// [1,301] as [1,513] with an offset of 1. The caller's tensors are not padded to those shapes: a CacheUpdate reads and
// writes them where they lie, by their pitch.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "graph/value.h"

namespace tercel {

/// The one axis of a tensor whose extent is the length plus `offset`.
struct GrowingAxis {
  size_t axis = 0;
  int64_t offset = 0;

  bool operator==(const GrowingAxis&) const = default;
};

/// The lengths that one plan serves, with least < capacity. A cache's start at 1 or more.
struct LengthRange {
  int64_t least = 0;
  int64_t capacity = 0;

  bool operator==(const LengthRange&) const = default;
};

/// An input or output of a model that is planned for a range. If it grows, its shape is the one at the capacity.
struct GrowingValue {
  Value value;
  std::optional<GrowingAxis> growing = {};

  /// Of an input that grows: an int64 scalar, as CacheUpdate defines it. An output has none: it is padded, and what
  /// lies past its length means nothing.
  Value pitch = {};
};

/// Thrown by an import that cannot serve a whole range of lengths with one graph. It is no fault of the model's.
struct NeedsExactLength {
  std::string reason;
  int64_t longest = 0;  ///< If not 0, a range that ends here may work. It is less than the capacity.
};

/// An input that the model gives back, with more positions along `axis`, as an output.
struct CacheLink {
  size_t input;
  size_t output;
  size_t axis;

  /// Extents of the input that its declaration leaves free but the model implies, as a head's size. It has the input's
  /// rank, with kFreeAxis where nothing is known, or no axes at all.
  Shape empty_shape = {};
};

}  // namespace tercel
