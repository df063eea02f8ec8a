#include "formats/onnx/sequence.h"

#include <algorithm>
#include <numeric>

#include "core/errors.h"
#include "core/limits.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

std::vector<Value> unstack(Builder& b, const Value& stack) {
  if (stack.extent(0) > kMaxSequenceLength) {
    unsupported("a sequence of {} tensors must be taken apart, but the limit is {}", stack.extent(0),
                kMaxSequenceLength);
  }
  std::vector<Value> items = b.split(stack, 0, std::vector<int64_t>(stack.extent(0), 1));
  for (Value& item : items) {
    item = b.squeeze(item, Shape{0});
  }
  return items;
}

}  // namespace

Sequence Sequence::of_stacks(Builder& b, const std::vector<Value>& stacks) {
  Sequence sequence({});
  if (stacks.size() > 1) {
    for (const Value& stack : stacks) {
      std::ranges::move(unstack(b, stack), std::back_inserter(sequence.items_));
    }
  } else if (!stacks.empty() && stacks[0].extent(0) != 0) {
    sequence.stack_ = stacks[0];
  }
  return sequence;
}

std::vector<Value> Sequence::items(Builder& b) const {
  return stack_ ? unstack(b, stack_) : items_;
}

bool Sequence::can_stack() const {
  const auto is_like_first = [&](const Value& item) { return item.info() == items_[0].info(); };
  return stack_ || (!items_.empty() && items_[0].rank() < kMaxRank && std::ranges::all_of(items_, is_like_first));
}

Value Sequence::stack(Builder& b) const {
  return joined(b, 0, true);
}

bool Sequence::uses_stack(const Value& position) const {
  return stack_ || (position && !position.is_constant() && can_stack());
}

int64_t Sequence::resolve(Builder& b, const Value& position, int64_t places) const {
  const int64_t given = position ? b.resolve_integer(position) : places - 1;
  if (given < -size() || given >= places) {
    invalid("there is no position {} in a sequence of {} tensors", given, size());
  }
  return given < 0 ? given + size() : given;
}

Value Sequence::from_front(Builder& b, const Value& position, int64_t places) const {
  if (!position || position.is_constant()) {
    return b.scalar(DataType::Int64, static_cast<double>(resolve(b, position, places)));
  }
  // Gather checks the range, and counts a negative index from the last place.
  const Value given = b.cast(b.reshape(position, {}), DataType::Int64);
  const Value is_negative = b.compare(ComparisonOperation::Less, given, b.scalar_like(given, 0));
  const Value index = b.select(is_negative, b.sub(given, b.scalar_like(given, places > size() ? 1 : 0)), given);
  return b.gather(b.iota(places), index, 0);
}

Value Sequence::at(Builder& b, const Value& position) const {
  return uses_stack(position) ? b.gather(stack(b), b.reshape(position, {}), 0) : items_[resolve(b, position, size())];
}

Sequence Sequence::with(Builder& b, const Value& item, const Value& position) const {
  if (uses_stack(position) && item.rank() < kMaxRank) {
    const Value old = stack(b);
    const Value added = b.unsqueeze(item, Shape{0});
    if (added.type() == old.type() && std::ranges::equal(std::span(old.shape()).subspan(1), item.shape())) {
      const Value appended = b.concat({old, added}, 0);
      if (!position) {
        return of_stacks(b, {appended});
      }
      // The new item is last in `appended`, and a Gather moves it: inserting at 1 among three takes {0, -1, 1, 2}.
      const Value place = from_front(b, position, size() + 1);
      const Value places = b.iota(size() + 1);
      const Value shifted =
          b.sub(places, b.cast(b.compare(ComparisonOperation::Greater, places, place), places.type()));
      const Value is_new = b.compare(ComparisonOperation::Equal, places, place);
      return of_stacks(b, {b.gather(appended, b.select(is_new, b.scalar_like(places, -1), shifted), 0)});
    }
  }
  if (size() >= kMaxSequenceLength) {
    unsupported("a sequence of tensors that differ in shape passes the limit of {}", kMaxSequenceLength);
  }
  const int64_t place = resolve(b, position, size() + 1);
  std::vector<Value> longer = items(b);
  longer.insert(longer.begin() + place, item);
  return Sequence(std::move(longer));
}

Sequence Sequence::without(Builder& b, const Value& position) const {
  if (uses_stack(position) && size() > 1) {
    // Gathers all but one: erasing 1 of four takes {0, 2, 3}.
    const Value places = b.iota(size() - 1);
    const Value moves = b.compare(ComparisonOperation::GreaterOrEqual, places, from_front(b, position, size()));
    return of_stacks(b, {b.gather(stack(b), b.add(places, b.cast(moves, places.type())), 0)});
  }
  const int64_t place = resolve(b, position, size());
  std::vector<Value> shorter = items(b);
  shorter.erase(shorter.begin() + place);
  return Sequence(std::move(shorter));
}

Value Sequence::joined(Builder& b, int64_t axis, bool is_new_axis) const {
  if (!stack_) {
    std::vector<Value> parts = items_;
    for (Value& part : parts) {
      part = is_new_axis ? b.unsqueeze(part, Shape{axis}) : part;
    }
    return b.concat(std::move(parts), axis);
  }
  const size_t along = normalize_axis(axis, stack_.rank() - (is_new_axis ? 0 : 1));
  const Value moved = b.move_axis(stack_, 0, static_cast<int64_t>(along));
  Shape shape = moved.shape();
  if (!is_new_axis) {
    shape.erase(along);
    shape[along] *= size();
  }
  return b.reshape(moved, shape);
}

}  // namespace tercel::onnx
