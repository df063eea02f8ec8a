#include "runtime/execution/context.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <set>

#include "core/errors.h"

namespace tercel {
namespace {

std::span<const Plan::Port> carried_outputs(const Plan& plan) {
  return plan.is_last() ? std::span<const Plan::Port>() : plan.outputs();
}

}  // namespace

void Context::start_run(std::span<const Memory> inputs) {
  slots_.resize(std::max(slots_.size(), inputs.size()));
  std::fill(std::ranges::copy(inputs, slots_.begin()).out, slots_.end(), Memory());
}

void Context::add_slots_up_to(size_t index) {
  slots_.resize(std::max(slots_.size(), index + 1));  // First, so that every buffer has a slot even if memory runs out.
  carried_.resize(std::max(carried_.size(), index + 1));
}

void Context::reserve_slot(size_t index, size_t bytes, const IDevice* device) {
  ReusedBuffer& buffer = carried_[index];
  carried_bytes_ -= buffer.bytes();  // If it cannot grow, it is left empty.
  buffer.reserve(bytes, device);
  carried_bytes_ += buffer.bytes();
  slots_[index] = buffer.memory();
}

void Context::recount_carried_bytes() {
  carried_bytes_ = 0;
  for (const ReusedBuffer& buffer : carried_) {
    carried_bytes_ += buffer.bytes();
  }
}

void Context::move_slot(size_t from, size_t to) {
  std::swap(carried_[from], carried_[to]);
  slots_[to] = std::exchange(slots_[from], {});
}

std::byte* Context::grow_slot(size_t index, size_t bytes) {
  if (!carried_[index].holds(bytes, nullptr)) {
    const size_t room = bytes + bytes / 2;  // So that appending takes linear time.
    if (budget_.has_limit()) {
      claim_memory(prepared_->plan(), room);
    }
    ReusedBuffer larger;
    larger.reserve(room, nullptr);
    if (const ReusedBuffer& old = carried_[index]; old.holds(0, nullptr)) {
      std::memcpy(larger.memory().host, old.memory().host, old.bytes());
    }
    carried_bytes_ += larger.bytes() - carried_[index].bytes();
    carried_[index] = std::move(larger);
  }
  reserve_slot(index, bytes, nullptr);
  return static_cast<std::byte*>(slots_[index].host);
}

void Context::lend_slot(size_t index, const Memory& memory) {
  add_slots_up_to(index);
  slots_[index] = memory;
}

void Context::clear() {
  instances_.erase_all_but(nullptr);
  parked_.clear();
  arenas_.clear();
  carried_.clear();
  carried_bytes_ = 0;
  budget_.release(this);
}

void Context::make_room() {
  drop_instances_except(nullptr);
  arenas_.clear();
  carried_.clear();
  carried_bytes_ = 0;
  budget_.release(this);
}

void Context::trim() {
  for (auto& [device, arena] : arenas_) {
    if (arena.trim()) {
      free_arena(device);
    }
  }
  std::ranges::for_each(carried_, &ReusedBuffer::trim);
  recount_carried_bytes();
}

void Context::drop_instances_except(const Plan* kept) {
  std::set<const ITensorHandle*> seen;
  instances_.for_each([&](const PlanInstance& instance) {
    for (size_t index = 0; index < instance.weights().size(); ++index) {
      if (seen.insert(instance.weights()[index].get()).second) {
        parked_.push_back({instance.plan()->weights[index], instance.weights()[index]});
      }
    }
  });
  instances_.erase_all_but(kept);
}

void Context::free_parked_weights_unused_by(const Plan& plan) {
  if (!parked_.empty()) {
    std::set<Plan::Weight::Key> used;
    std::ranges::transform(plan.weights, std::inserter(used, used.end()), &Plan::Weight::key);
    std::erase_if(parked_, [&](const LooseWeight& parked) { return !used.contains(parked.weight.key()); });
  }
}

void Context::free_arena(const IDevice* device) {
  arenas_[device] = {};
  if (device != nullptr) {
    instances_.for_each([](PlanInstance& instance) { instance.unbind(); });  // Their kernels hold on to it.
  }
}

bool Context::try_claim_all(const PlanPtr& plan, size_t bytes) {
  if (budget_.plan_count(this) == instances_.size()) {
    return budget_.try_add(this, plan, bytes);
  }
  // The budget has started anew in a forked child, or has admitted a plan whose instance could not be made.
  MemoryBudget::Claim all{bytes, {plan}};
  instances_.for_each([&](const PlanInstance& instance) { all.plans.push_back(instance.plan()); });
  return budget_.try_claim(this, all);
}

/// Asks the budget to admit the plan beside all that the context holds. Failing that, frees all that the run can spare.
void Context::claim_memory(const PlanPtr& plan, size_t more_bytes) {
  const auto is_live = [&](size_t slot) { return slots_[slot] != Memory(); };
  const auto growth = [](size_t needed, const ReusedBuffer& buffer) {
    return needed - std::min(needed, buffer.bytes());
  };
  size_t all_bytes = carried_bytes_ + more_bytes;
  for (const Plan::Arena& arena : plan->arenas) {
    all_bytes += growth(arena.bytes, arenas_[arena.device]);
  }
  for (const auto& [device, arena] : arenas_) {
    all_bytes += arena.bytes();
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    all_bytes += growth(port.info.bytes(), carried_[port.slot]);
  }
  if (try_claim_all(plan, all_bytes)) {
    return;
  }

  MemoryBudget::Claim least{plan->arena_bytes + more_bytes, {plan}};
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    least.bytes += is_live(slot) ? carried_[slot].bytes() : 0;
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    least.bytes += port.info.bytes();
  }
  budget_.claim(this, least);
  drop_instances_except(plan.get());
  free_parked_weights_unused_by(*plan);
  for (const auto& [device, arena] : arenas_) {
    free_arena(device);
  }
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    if (!is_live(slot)) {
      carried_[slot] = {};
    }
  }
  recount_carried_bytes();
}

// The plan's shapes may come again after the model's file has been overwritten. What its weights are made from is kept,
// and not the weights themselves, of which each shape may have its own.
void Context::keep_weights_within_reach(const PlanInstance& instance) {
  // Another session's hold on a weight does not count, since that may be closed.
  for (const size_t index : instances_.weights_held_only_by(*instance.plan())) {
    const Plan::Weight& weight = instance.plan()->weights[index];
    try {
      weight.constant->keep_sources();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::File) {
        throw;
      }
      irreplaceable_.push_back({weight, instance.weights()[index]});
    }
  }
}

void Context::evict(const PlanInstance& instance) {
  if (budget_.has_limit()) {
    budget_.remove(this, *instance.plan());
  } else {
    keep_weights_within_reach(instance);
  }
  instances_.erase(*instance.plan());
}

void Context::prepare(const PlanPtr& plan, size_t depth, IScheduler& scheduler) {
  const bool is_new = !instances_.contains(*plan);
  const auto is_short = [&](const Plan::Arena& arena) {
    return !arenas_[arena.device].holds(arena.bytes, arena.device);
  };
  bool grows = is_new || std::ranges::any_of(plan->arenas, is_short);
  for (const Plan::Port& port : carried_outputs(*plan)) {
    add_slots_up_to(port.slot);
    grows = grows || !carried_[port.slot].holds(port.info.bytes(), port.device);
  }
  if (grows && budget_.has_limit()) {
    claim_memory(plan);
  }

  if (is_new) {
    free_parked_weights_unused_by(*plan);
  }
  prepared_ = &instances_.use(plan, scheduler);
  // The oldest goes only now, so that the weights that it shares with this plan stay packed.
  if (const PlanInstance* oldest = is_new ? instances_.surplus(depth) : nullptr) {
    evict(*oldest);
  }
  parked_.clear();
  for (const Plan::Arena& arena : plan->arenas) {
    if (is_short(arena)) {
      free_arena(arena.device);
    }
    arenas_[arena.device].reserve(arena.bytes, arena.device);
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    reserve_slot(port.slot, port.info.bytes(), port.device);
  }
}

void Context::bind(std::span<const Memory> outputs) {
  const Plan& plan = *prepared_->plan();
  regions_.clear();
  for (const Plan::Arena& arena : plan.arenas) {
    regions_.push_back(arenas_[arena.device].memory());
  }
  for (const Plan::Port& port : plan.inputs()) {
    regions_.push_back(slots_[port.slot]);
  }
  for (const Plan::Port& port : plan.outputs()) {
    regions_.push_back(plan.is_last() ? outputs[port.slot] : slots_[port.slot]);
  }
  const std::span regions(regions_);
  prepared_->bind(regions.first(plan.arenas.size()), regions.subspan(plan.arenas.size()));
}

void Context::execute(Team& team, Profile* profile) {
  if (profile != nullptr) {
    profile->add(prepared_->profile(team), prepared_->plan()->is_in_loop);
  } else {
    prepared_->execute(team);
  }
}

}  // namespace tercel
