#pragma once

#include "tercel/sdk/descriptors/base.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
// In the gathers and scatters a negative index counts from the end, and one out of range is an error.

/// x, indices -> x[:axis] + indices[batch_dims:] + x[axis+1:], in shapes. The first `batch_dims` axes are common to
/// both inputs.
struct GatherDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Gather";

  size_t axis = 0;
  size_t batch_dims = 0;

  auto fields() const { return std::tie(axis, batch_dims); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .float16_safe = true}; }
  bool operator==(const GatherDescriptor&) const = default;
};

/// x, indices of the same rank -> the shape of indices; for axis 1, out[i][j] = x[i][indices[i][j]].
struct GatherElementsDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "GatherElements";

  size_t axis = 0;

  auto fields() const { return std::tie(axis); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .float16_safe = true}; }
  bool operator==(const GatherElementsDescriptor&) const = default;
};

/// x, indices [..., k] -> indices[:-1] + x[batch_dims+k:], in shapes. Each row of indices picks a block of x.
struct GatherNdDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "GatherNd";

  size_t batch_dims = 0;

  auto fields() const { return std::tie(batch_dims); }
  OperationProperties properties() const { return {.moved_inputs = {0}, .float16_safe = true}; }
  bool operator==(const GatherNdDescriptor&) const = default;
};

enum class ScatterOperation : uint8_t { Replace, Add, Mul, Max, Min };

/// x, indices, updates -> x with the elements that GatherElements would read updated, in order.
struct ScatterElementsDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "ScatterElements";

  size_t axis = 0;
  ScatterOperation operation = ScatterOperation::Replace;

  auto fields() const { return std::tie(axis, operation); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool operator==(const ScatterElementsDescriptor&) const = default;
};

/// x, indices, updates -> x with the blocks that GatherNd would read updated, in order.
struct ScatterNdDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "ScatterNd";

  ScatterOperation operation = ScatterOperation::Replace;

  auto fields() const { return std::tie(operation); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool operator==(const ScatterNdDescriptor&) const = default;
};

/// x -> int64 [elements, rank] and an int64 scalar n. The first n rows are the positions of the non-zero elements, in
/// row-major order, and the other rows are zero.
struct NonZeroDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "NonZero";

  OperationProperties properties() const { return {.float16_safe = true}; }
  bool operator==(const NonZeroDescriptor&) const = default;
};

/// x [rows, columns] -> three int64 vectors [rows] and an int64 scalar n, the number of different rows. The vectors
/// give the first position of each different row, how often it occurs, and which of them each row of x is. The first
/// two are zero from n on. NaN equals NaN here, and is largest.
struct UniqueDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Unique";

  bool sorted = true;  ///< In ascending order, column by column. Otherwise in the order of their first positions.

  auto fields() const { return std::tie(sorted); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool operator==(const UniqueDescriptor&) const = default;
};

using IndexingOperations =
    TypeList<GatherDescriptor, GatherElementsDescriptor, GatherNdDescriptor, ScatterElementsDescriptor,
             ScatterNdDescriptor, NonZeroDescriptor, UniqueDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
