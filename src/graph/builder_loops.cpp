// Loops. A graph has no cycles, so the head of a loop, where its condition is tested, is a graph break (graph_break.h),
// and a run repeats the body's plan. For `while (i < n) { x = f(x); ++i; }`, which carries x and i:
//
//   entry:  all that comes before the loop; x and i go into the loop's slots    the break needs i < n
//   body:   f(x) and i + 1 go into spare slots, then swap with the loop's       the break needs i + 1 < n
//   exit:   all that comes after, reading x from its slot
//
// At a head the builder learns only whether the loop goes on, and the types and shapes of what it carries. After
// building an iteration it rewinds to where it entered the loop, so each is built from the same state, in the same
// slots. An iteration's subgraphs then depend on its head alone, and one plan serves every iteration with that head.

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/errors.h"
#include "graph/builder.h"

namespace tercel {

struct Builder::OpenLoop {
  size_t list_count;
  bool is_entered = false;
  uint32_t first_slot = 0;
  size_t carried_count = 0;

  // The builder as the loop found it.
  size_t record_count = 0;
  size_t resolution_count = 0;

  uint32_t carried_slot(size_t index) const { return first_slot + static_cast<uint32_t>(list_count + index); }

  void enter(Builder& b) {
    is_entered = true;
    first_slot = b.slot_count_;
    record_count = b.records_.size();
    resolution_count = b.resolutions_.size();
  }

  /// Undoes the iteration's `resolve` calls, so that outer values are run-time data again, and drops its own values.
  void rewind(Builder& b) const {
    for (; b.resolutions_.size() > resolution_count; b.resolutions_.pop_back()) {
      const Resolution& before = b.resolutions_.back();
      before.record->constant = nullptr;
      before.record->slot = before.slot;
      before.record->integers = before.integers;
    }
    for (; b.records_.size() > record_count; b.records_.pop_back()) {
      if (b.records_.back().holders != 0) {
        fail(ErrorKind::Internal, "a tensor has outlasted the iteration that made it");
      }
    }
  }
};

/// Ends the subgraph with an edge that takes `state` to the head of the loop.
LoopHead Builder::run_to_head(OpenLoop& loop, LoopState state) {
  if (state.goes_on.elements() != 1) {
    invalid("the loop's condition must be a single value, but is {}", to_string(state.goes_on.info()));
  }
  const ValueId condition = id_of(cast(state.goes_on, DataType::Bool).record());
  std::vector<std::optional<TensorInfo>> infos;
  std::vector<std::pair<size_t, ValueId>> changed;
  for (const Value& value : state.carried) {
    const size_t index = infos.size();
    infos.push_back(value ? std::optional(value.info()) : std::nullopt);
    if (value && (index >= loop.carried_count || value.record().slot != loop.carried_slot(index))) {
      changed.emplace_back(index, id_of(value.record()));
    }
  }
  std::vector<std::pair<size_t, ValueId>> items;
  for (size_t list = 0; list < loop.list_count; ++list) {
    for (const Value& item : state.lists.at(list)) {
      items.emplace_back(list, id_of(item.record()));
    }
  }
  std::vector<int64_t> layout = std::exchange(state, {}).layout;
  carry_held_values();

  const bool enters = !loop.is_entered;
  enters ? loop.enter(*this) : loop.rewind(*this);
  const size_t count = infos.size();
  LoopEdge edge{.enters = enters,
                .first_list = loop.first_slot,
                .first_carried = loop.carried_slot(0),
                .first_stack = loop.carried_slot(count),
                .carried = std::move(infos),
                .layout = std::move(layout)};
  // The subgraph reads the loop's slots, so it writes spare ones, whose memory then changes places with theirs.
  const auto add_output = [&](ValueId value, size_t slot) {
    subgraph_.graph.add_output(value);
    subgraph_.output_slots.push_back(static_cast<uint32_t>(slot));
    return subgraph_.output_slots.size() - 1;
  };
  const uint32_t first_spare = std::max(slot_count_, edge.first_stack);
  for (const auto& [index, value] : changed) {
    edge.moves.push_back({add_output(value, first_spare + index), loop.carried_slot(index)});
  }
  slot_count_ = first_spare + static_cast<uint32_t>(count);
  for (const auto& [list, value] : items) {
    edge.appends.push_back({add_output(value, slot_count_++), static_cast<uint32_t>(loop.first_slot + list)});
  }
  add_output(condition, slot_count_);
  return end_subgraph({slot_count_, sizeof(bool), origin_, std::move(edge)}).head;
}

/// Starts the subgraph after a head, with the loop's slots as its inputs.
LoopState Builder::state_at(const OpenLoop& loop, LoopHead head) {
  slot_count_ = loop.carried_slot(0);
  const auto from_next_slot = [&](const std::optional<TensorInfo>& info) {
    const Value value = input(info.value_or(TensorInfo()));
    return !info ? Value() : info->elements() == 0 ? literal(*info, nullptr) : value;
  };
  LoopState state{.goes_on = {}, .carried = {}, .layout = std::move(head.layout)};
  std::ranges::transform(head.carried, std::back_inserter(state.carried), from_next_slot);
  state.lists.resize(loop.list_count);
  for (const LoopHead::Stack& stack : head.stacks) {
    state.lists[stack.list].push_back(from_next_slot(stack.info));
  }
  return state;
}

LoopState Builder::loop(LoopState state, const std::function<LoopState(LoopState)>& body) {
  OpenLoop open{.list_count = state.lists.size()};
  LoopHead head = run_to_head(open, std::move(state));
  while (head.goes_on) {
    open.carried_count = head.carried.size();
    state = body(state_at(open, std::move(head)));
    head = run_to_head(open, std::move(state));
  }
  return state_at(open, std::move(head));
}

}  // namespace tercel
