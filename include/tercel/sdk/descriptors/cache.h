#pragma once

#include <optional>
#include <string>

#include "tercel/sdk/descriptors/attention.h"
#include "tercel/sdk/descriptors/base.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// What becomes of positions that would be written past either end of a cache.
enum class CacheOverflow : uint8_t {
  Refuse,  ///< The run fails, and nothing is written.
  Shift,   ///< The start moves until they all fit, as in a dynamic update of a slice.
  Wrap,    ///< They go on from the other end.
};

/// Where the new positions of a cache [batch, heads, positions, size] lie in a tensor of any shape.
struct FreshHeads {
  HeadLayout layout;
  int64_t positions = 0;

  bool operator==(const FreshHeads&) const = default;
};

/// cache, [fresh], [starts], [cache length], [output length], [cache pitch], [output pitch] -> the cache, with `extent`
/// positions along `axis`, and with `fresh` written from position `starts` on. It is how a key-value cache grows.
///
/// `fresh` has the cache's shape, except along `axis`. `starts` is int64 [1], or has an entry for each index of axis 0.
/// The last four inputs are int64 scalars, and each defaults to its tensor's extent along `axis`.
///
/// - The output's first `output length` positions are defined: by `fresh`, or else by the cache if they lie before
///   `cache length`, or else they are `fill`. The others are not written. Overflow is judged against that length.
/// - A **pitch** is the extent along `axis` that a tensor has in memory, at least its length and at most the extent in
///   its shape. So the shape states a capacity, the memory may be smaller, and one plan serves many lengths. For a
///   shape [2,8,4] and axis 1, a pitch of 5 means that the memory is a dense [2,5,4], and nothing after that exists.
///
/// If the output has the cache's memory and pitch, only the positions that change are written.
///
/// With `fresh_heads`, the axis is 2 of 4, and three more inputs may follow: [cosines, sines, [positions]]. The new
/// heads, of float32, are then rotated as they are written, as by a RotaryEmbedding with those inputs.
struct CacheUpdateDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "CacheUpdate";

  static constexpr size_t kFreshInput = 1;
  static constexpr size_t kStartsInput = 2;
  static constexpr size_t kCacheLengthInput = 3;
  static constexpr size_t kOutputLengthInput = 4;
  static constexpr size_t kCachePitchInput = 5;
  static constexpr size_t kOutputPitchInput = 6;
  static constexpr size_t kCosinesInput = 7;

  size_t axis = 0;
  int64_t extent = 0;
  CacheOverflow overflow = CacheOverflow::Refuse;
  double fill = 0;
  bool allows_gap = true;  ///< Otherwise a start past `cache length` is an error.
  std::optional<FreshHeads> fresh_heads = {};
  bool interleaved = false;  ///< Of the rotation.

  /// What errors call the cache, such as "input 'past_key'".
  std::string name = {};

  auto fields() const { return std::tie(axis, extent, overflow, fill, allows_gap, interleaved); }
  bool operator==(const CacheUpdateDescriptor&) const = default;
};

using CacheOperations = TypeList<CacheUpdateDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
