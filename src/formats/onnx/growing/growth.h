#pragma once

// Imports a model once for a whole range of cache lengths (graph/growing_length.h), by padding, as XLA does for bounded
// dynamic shapes. Shapes stay concrete: they are those at the range's capacity. Two kinds of operand carry a note on
// how they follow the true length L:
//
//   a growing tensor   has one axis of extent L + offset. It is padded to the capacity, and the padding means nothing.
//   sizes              are a few integers, each slope * L + offset, such as Shape gives of a growing tensor.
//
// A node that reads neither is imported as ever. Any other needs a rule, which says why the padding cannot reach the
// true part of its result, or sees to it. For a capacity of 256:
//
//   keys    = Concat(past [L, 64], new [1, 64])     a CacheUpdate writes `new` at L, in [257, 64]; it grows as L + 1
//   scores  = MatMul(query, Transpose(keys))        the plain importers, giving [1, 257]; the last axis grows
//   weights = Softmax(scores)                       the padding becomes -infinity first
//
// Where there is no rule, or its conditions fail, the import throws NeedsExactLength, and each length gets a plan of
// its own. So a missing rule costs time, and never changes an answer.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/onnx/node.h"
#include "graph/growing_length.h"

namespace tercel::onnx {

/// slope * L + offset.
struct Linear {
  int64_t slope = 0;
  int64_t offset = 0;

  static Linear fixed(int64_t value) { return {0, value}; }

  /// These throw if they overflow.
  int64_t at(int64_t length) const;
  Linear operator+(const Linear& other) const;
  Linear operator-(const Linear& other) const;

  bool operator==(const Linear&) const = default;
};

/// The length of a model's caches, or the count of the node at `origin` (counted.h).
class Length {
 public:
  Length(const LengthRange& range, Value value, const Origin& origin = {})
      : range_(range), value_(std::move(value)), origin_(origin) {}

  /// Only a count may be 0.
  bool is_count() const { return range_.least == 0; }

  bool is_known() const { return value_.is_constant(); }
  const Origin& origin() const { return origin_; }

  const LengthRange& range() const { return range_; }
  int64_t at_capacity(const Linear& x) const { return x.at(range_.capacity); }

  /// An int64 scalar with its value in this run.
  Value now(Builder& b, const Linear& x) const;

  /// Whether a <= b, if the answer is the same throughout the range.
  std::optional<bool> compare_at_most(const Linear& a, const Linear& b) const;

  /// The same, but if the answer changes, asks for a range that ends before it does.
  bool is_at_most(const Linear& a, const Linear& b) const;

 private:
  LengthRange range_;
  Value value_;
  Origin origin_;
};

/// How an operand follows the length.
struct Growth {
  std::shared_ptr<const Length> length;

  std::optional<GrowingAxis> axis = {};
  Value pitch = {};  ///< Set while the tensor is still the caller's memory, and has no padding.
  bool has_zero_padding = false;

  std::vector<Linear> sizes = {};  ///< In place of an axis. The tensor is a constant: their values at the capacity.
};

Operand growing_operand(std::shared_ptr<const Length> length, GrowingValue input);

/// A constant with the sizes' values at one length.
Value sizes_at(Builder& b, std::span<const Linear> sizes, int64_t length, const TensorInfo& info);

/// What the operand is in this run, padded if it grows.
GrowingValue padded_value(Builder& b, const Operand& operand);

/// Imports a node of which some input follows the length.
Operands import_growing_node(Builder& b, const LinkedNode& linked, Operands& inputs);

}  // namespace tercel::onnx
