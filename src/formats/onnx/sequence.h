#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace tercel::onnx {

/// A list of tensors whose length is known. Tensors of one type and shape may be held as one, stacked on a first axis,
/// so that neither the length nor a position adds to the work of planning.
class Sequence {
 public:
  explicit Sequence(std::vector<Value> items) : items_(std::move(items)) {}

  /// The items of each stack in turn.
  static Sequence of_stacks(Builder& b, const std::vector<Value>& stacks);

  int64_t size() const { return stack_ ? stack_.extent(0) : std::ssize(items_); }
  std::vector<Value> items(Builder& b) const;

  /// Whether it has items, and all of one type and shape.
  bool can_stack() const;
  Value stack(Builder& b) const;

  // A position may count from the end. Without one, these act at the end.

  Value at(Builder& b, const Value& position) const;
  Sequence with(Builder& b, const Value& item, const Value& position) const;
  Sequence without(Builder& b, const Value& position) const;

  /// Along an axis of the items, or a new one.
  Value joined(Builder& b, int64_t axis, bool is_new_axis) const;

 private:
  /// Whether to work on the stack, where the position can stay run-time data.
  bool uses_stack(const Value& position) const;

  /// Where the position lies from the front: below `places`, which is the size, or one more for an insertion.
  int64_t resolve(Builder& b, const Value& position, int64_t places) const;
  Value from_front(Builder& b, const Value& position, int64_t places) const;

  std::vector<Value> items_;
  Value stack_;
};

}  // namespace tercel::onnx
