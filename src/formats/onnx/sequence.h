#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace tercel::onnx {

/// An ONNX sequence: a list of tensors whose length is known at import time. It is held either as separate items or,
/// if they have one type and shape, as a "stack": one tensor with a new first axis. With a stack, the graph does not
/// grow with the length, and a position can be a run-time index into a Gather, with no graph break.
class Sequence {
 public:
  explicit Sequence(std::vector<Value> items) : items_(std::move(items)) {}

  /// The sequence of the items of each stack in turn.
  static Sequence of_stacks(Builder& b, const std::vector<Value>& stacks);

  int64_t size() const { return stack_ ? stack_.extent(0) : std::ssize(items_); }
  std::vector<Value> items(Builder& b) const;

  /// Whether it has items, and all of one type and shape.
  bool can_stack() const;
  Value stack(Builder& b) const;

  // SequenceAt, SequenceInsert and SequenceErase. A negative position counts from the end. Without a position, the
  // last two act at the end.

  Value at(Builder& b, const Value& position) const;
  Sequence with(Builder& b, const Value& item, const Value& position) const;
  Sequence without(Builder& b, const Value& position) const;

  /// ConcatFromSequence: along an axis of the items, or a new one.
  Value joined(Builder& b, int64_t axis, bool is_new_axis) const;

 private:
  /// Whether to work on the stack, where the position can stay run-time data.
  bool uses_stack(const Value& position) const;

  /// The position as a checked, non-negative index below `places`, which is the size, or one more for an insertion.
  /// `resolve` needs its value now, which may be a graph break. `from_front` computes it in the graph.
  int64_t resolve(Builder& b, const Value& position, int64_t places) const;
  Value from_front(Builder& b, const Value& position, int64_t places) const;

  std::vector<Value> items_;
  Value stack_;
};

}  // namespace tercel::onnx
