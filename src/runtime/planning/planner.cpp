#include "runtime/planning/planner.h"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace tercel {
namespace {

/// Leaves an importer from the middle of its work.
struct NoMorePiecesWanted {};

}  // namespace

PlanPtr Planner::find(const PlanKey& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = cache_.find(key.bytes());
  if (entry == cache_.end()) {
    return nullptr;
  }
  entry->second.last_used = ++clock_;
  return entry->second.plan;
}

PlanPtr Planner::find_or_make(const PlanKey& key, Piece piece) {
  if (PlanPtr plan = find(key)) {
    return plan;
  }
  Boundary boundary = key.boundary_of(piece);
  PlanPtr plan = make_plan(std::move(piece), std::move(boundary), optimizer_);
  const std::lock_guard lock(mutex_);
  plan = cache_.try_emplace(key.bytes(), Entry{plan, ++clock_}).first->second.plan;  // Another thread may have won.
  if (cache_.size() > std::max(capacity_, key.pieces() + 1)) {
    cache_.erase(std::ranges::min_element(cache_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  return plan;
}

void Planner::forget_plans() {
  const std::lock_guard lock(mutex_);
  cache_.clear();
}

// An importer cannot start in the middle of a model, so it goes over the pieces that have run already, and is given
// their cuts' values from the key. From there on it drives the run: each cut is planned and run as it is reached.
// At the head of a loop it can start again, so there it waits while iterations that have their plans are run.
void Planner::import_from(const PlanKey& key, const std::function<bool(const PlanPtr&)>& use) {
  size_t offset = key.cuts_offset();
  std::vector<size_t> heads;  // Of the loops that the importer is in.
  const auto take = [&](size_t size) {
    const auto value = std::as_bytes(std::span(key.bytes())).subspan(std::exchange(offset, offset + size), size);
    return std::vector(value.begin(), value.end());
  };
  const auto on_cut = [&](Piece piece) {
    size_t size = piece.key_bytes;
    const bool ends_at_head = piece.loop_edge.has_value();
    if (ends_at_head) {
      heads.resize(piece.loop_edge->depth + (piece.loop_edge->enters ? 0 : 1));
      heads.resize(piece.loop_edge->depth + 1, offset);
    }
    PlanPtr plan = offset == key.bytes().size() ? find_or_make(key, std::move(piece)) : nullptr;
    for (; plan; plan = ends_at_head && key.open_loops() >= heads.size() ? find(key) : nullptr) {
      if (!use(plan)) {
        throw NoMorePiecesWanted();
      }
    }
    if (ends_at_head) {
      offset = heads.back();
      std::memcpy(&size, take(sizeof size).data(), sizeof size);
    }
    return take(size);
  };
  Builder builder(constants_, on_cut, optimizer_.folds_constants());
  std::vector<Value> inputs;
  for (const std::optional<TensorInfo>& input : key.inputs()) {
    const Value value = builder.input(input.value_or(TensorInfo{}));  // One that is not fed still has its slot.
    inputs.push_back(input ? value : Value());
  }
  // A caller may write any byte for true. The host's bools have been put right, and a cast does that for a device's.
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (Value& input = inputs[index]; input && input.type() == DataType::Bool && key.is_on_device(index)) {
      input = builder.within({"input", "Cast"},
                             [&] { return builder.apply(CastDescriptor{.type = DataType::Bool}, {input}); });
    }
  }
  try {
    Piece last = builder.finish(source_.import(builder, std::move(inputs)));
    use(find_or_make(key, std::move(last)));
  } catch (const NoMorePiecesWanted&) {
    return;
  }
}

}  // namespace tercel
