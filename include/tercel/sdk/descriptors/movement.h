#pragma once

#include <vector>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/permutation_vector.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// x -> the same values in other memory. The planner adds it where two tensors cannot share.
struct CopyDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Copy";

  OperationProperties properties() const { return {.float16_safe = true, .foldable = false}; }
  bool operator==(const CopyDescriptor&) const = default;
};

/// x -> the same elements in the same order.
struct ReshapeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Reshape";

  Shape shape = {};

  auto fields() const { return std::tie(shape); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .strided_view = true, .float16_safe = true}; }
  bool operator==(const ReshapeDescriptor&) const = default;
};

/// x -> the same bytes as a tensor of another type, which is not bool.
struct BitCastDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "BitCast";

  DataType type = DataType::Float32;
  Shape shape = {};

  auto fields() const { return std::tie(type, shape); }
  bool operator==(const BitCastDescriptor&) const = default;
};

/// x -> x with its axes reordered.
struct TransposeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Transpose";
  using Queue = struct TransposeQueueDescriptor;

  PermutationVector dim_mappings = {};

  auto fields() const { return std::tie(dim_mappings); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .strided_view = true, .float16_safe = true}; }
  bool operator==(const TransposeDescriptor&) const = default;
};

/// x, [starts] -> along each axis, `shape` elements that lie `steps` apart. A step may be negative.
/// The optional int64 vector replaces `starts` at run time; a window that it puts outside x is an error.
struct SliceDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Slice";

  PerAxis<int64_t> starts = {};
  PerAxis<int64_t> steps = {};
  Shape shape = {};

  auto fields() const { return std::tie(starts, steps, shape); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .strided_view = true, .float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    starts = order.inverse().apply(starts);
    steps = order.inverse().apply(steps);
    shape = order.inverse().apply(shape);
    return true;
  }
  bool operator==(const SliceDescriptor&) const = default;
};

/// x -> one output for each of `sizes`, which add up to the extent of `axis`.
struct SplitDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Split";

  size_t axis = 0;
  std::vector<int64_t> sizes = {};

  auto fields() const { return std::tie(axis, sizes); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .strided_view = true, .float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool operator==(const SplitDescriptor&) const = default;
};

/// x0, x1, ... -> the inputs joined along `axis`.
struct ConcatDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Concat";

  size_t axis = 0;

  auto fields() const { return std::tie(axis); }
  OperationProperties properties() const { return {.moved_inputs = InputSet::all(), .float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool operator==(const ConcatDescriptor&) const = default;
};

/// x -> x repeated along its axes of extent 1. The rank stays.
struct BroadcastDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Broadcast";

  Shape shape = {};

  auto fields() const { return std::tie(shape); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .strided_view = true, .float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    shape = order.inverse().apply(shape);
    return true;
  }
  bool operator==(const BroadcastDescriptor&) const = default;
};

/// What lies to the left of 1 2 3.
enum class PadMode : uint8_t {
  Constant,   ///< v v | 1 2 3
  Edge,       ///< 1 1 | 1 2 3
  Reflect,    ///< 3 2 | 1 2 3
  Symmetric,  ///< 2 1 | 1 2 3
  Wrap,       ///< 2 3 | 1 2 3
};

/// x, value -> x with a border. `value` is one element of x's type. No width is negative, and one may exceed the
/// extent, as in NumPy.
struct PadDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Pad";

  PadMode mode = PadMode::Constant;
  PerAxis<int64_t> before = {};
  PerAxis<int64_t> after = {};

  auto fields() const { return std::tie(mode, before, after); }
  OperationProperties properties() const {
    return {.moved_inputs = InputSet::all(), .float16_safe = true, .permuted_inputs = {0}};
  }
  bool permute_axes(const PermutationVector& order) {
    before = order.inverse().apply(before);
    after = order.inverse().apply(after);
    return true;
  }
  bool operator==(const PadDescriptor&) const = default;
};

using MovementOperations =
    TypeList<CopyDescriptor, ReshapeDescriptor, BitCastDescriptor, TransposeDescriptor, SliceDescriptor,
             SplitDescriptor, ConcatDescriptor, BroadcastDescriptor, PadDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
