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
  pieces_run_ = 0;
  slots_.resize(std::max(slots_.size(), inputs.size()));
  std::fill(std::ranges::copy(inputs, slots_.begin()).out, slots_.end(), Memory());
}

void Context::add_slots_up_to(size_t index) {
  slots_.resize(std::max(slots_.size(), index + 1));  // First, so that every buffer has a slot even if memory runs out.
  carried_.resize(std::max(carried_.size(), index + 1));
}

void Context::move_slot(size_t from, size_t to) {
  std::swap(carried_[from], carried_[to]);
  slots_[to] = std::exchange(slots_[from], {});
}

std::byte* Context::grow_slot(size_t index, size_t bytes) {
  if (!carried_[index].holds(bytes, nullptr)) {
    const size_t room = bytes + bytes / 2;  // So that appending takes linear time.
    if (budget_.has_limit()) {
      claim_memory(instances_.front().plan(), room);
    }
    ReusedBuffer larger;
    larger.reserve(room, nullptr);
    if (const ReusedBuffer& old = carried_[index]; old.holds(0, nullptr)) {
      std::memcpy(larger.memory().host, old.memory().host, old.bytes());
    }
    carried_[index] = std::move(larger);
  }
  carried_[index].reserve(bytes, nullptr);
  slots_[index] = carried_[index].memory();
  return static_cast<std::byte*>(slots_[index].host);
}

void Context::lend_slot(size_t index, const Memory& memory) {
  add_slots_up_to(index);
  slots_[index] = memory;
}

void Context::clear() {
  instances_by_plan_.clear();
  instances_.clear();
  parked_.clear();
  arenas_.clear();
  carried_.clear();
  budget_.release(this);
}

void Context::make_room() {
  drop_instances_except(nullptr);
  arenas_.clear();
  carried_.clear();
  budget_.release(this);
}

void Context::trim() {
  for (auto& [device, arena] : arenas_) {
    if (arena.trim()) {
      free_arena(device);
    }
  }
  std::ranges::for_each(carried_, &ReusedBuffer::trim);
}

void Context::drop_instances_except(const Plan* kept) {
  std::set<const ITensorHandle*> seen;
  for (const PlanInstance& instance : instances_) {
    for (size_t index = 0; index < instance.weights().size(); ++index) {
      if (seen.insert(instance.weights()[index].get()).second) {
        parked_.push_back({instance.plan()->weights[index], instance.weights()[index]});
      }
    }
  }
  std::erase_if(instances_by_plan_, [&](const auto& entry) { return entry.first != kept; });
  std::erase_if(instances_, [&](const PlanInstance& instance) { return instance.plan().get() != kept; });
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
    std::ranges::for_each(instances_, &PlanInstance::unbind);  // Their kernels hold on to it.
  }
}

void Context::claim_memory(const PlanPtr& plan, size_t more_bytes) {
  const auto is_live = [&](size_t slot) { return slots_[slot] != Memory(); };
  const auto growth = [](size_t needed, const ReusedBuffer& buffer) {
    return needed - std::min(needed, buffer.bytes());
  };
  MemoryBudget::Claim least{plan->arena_bytes + more_bytes, {plan}};
  MemoryBudget::Claim all{more_bytes, {plan}};
  for (const Plan::Arena& arena : plan->arenas) {
    all.bytes += growth(arena.bytes, arenas_[arena.device]);
  }
  for (const auto& [device, arena] : arenas_) {
    all.bytes += arena.bytes();
  }
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    least.bytes += is_live(slot) ? carried_[slot].bytes() : 0;
    all.bytes += carried_[slot].bytes();
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    least.bytes += port.info.bytes();
    all.bytes += growth(port.info.bytes(), carried_[port.slot]);
  }
  for (const PlanInstance& instance : instances_) {
    all.plans.push_back(instance.plan());
  }
  if (budget_.try_claim(this, all)) {
    return;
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
}

// The plan's shapes may come again after the model's file has been overwritten. What its weights are made from is kept,
// and not the weights themselves, of which each shape may have its own.
void Context::keep_weights_within_reach(const PlanInstance& instance) {
  // Another session's hold on a weight does not count, since that may be closed.
  std::set<const ITensorHandle*> doomed;
  for (const auto& memory : instance.weights()) {
    doomed.insert(memory.get());
  }
  for (auto other = instances_.begin(); other != instances_.end() && !doomed.empty(); ++other) {
    for (size_t index = 0; &*other != &instance && index < other->weights().size(); ++index) {
      doomed.erase(other->weights()[index].get());
    }
  }
  for (size_t index = 0; index < instance.weights().size(); ++index) {
    const auto& memory = instance.weights()[index];
    const Plan::Weight& weight = instance.plan()->weights[index];
    try {
      if (doomed.contains(memory.get())) {
        weight.constant->keep_sources();
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::File) {
        throw;
      }
      irreplaceable_.push_back({weight, memory});
    }
  }
}

// A loop on ever new shapes makes room among its own, so that the weights before and after it stay packed.
void Context::drop_an_instance() {
  const auto is_in_loop = [](const PlanInstance& instance) { return instance.plan()->is_in_loop; };
  const auto in_loops = static_cast<size_t>(std::ranges::count_if(instances_, is_in_loop));
  const bool loops_have_most = in_loops > std::max(capacity_ / 2, pieces_run_ + 1);
  const auto oldest =
      loops_have_most ? std::find_if(instances_.rbegin(), instances_.rend(), is_in_loop) : instances_.rbegin();
  if (!budget_.has_limit()) {
    keep_weights_within_reach(*oldest);
  }
  instances_by_plan_.erase(oldest->plan().get());
  instances_.erase(std::prev(oldest.base()));
}

void Context::prepare(const PlanPtr& plan, IScheduler& scheduler) {
  const auto known = instances_by_plan_.find(plan.get());
  const bool is_new = known == instances_by_plan_.end();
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
    // The oldest goes only afterwards, so that the weights that it shares with this plan stay packed.
    std::list<PlanInstance> made;
    made.emplace_back(plan, scheduler);
    instances_by_plan_.emplace(plan.get(), made.begin());
    instances_.splice(instances_.begin(), made);
    if (instances_.size() > std::max(capacity_, pieces_run_ + 1)) {
      drop_an_instance();
    }
  } else {
    instances_.splice(instances_.begin(), instances_, known->second);
  }
  parked_.clear();
  for (const Plan::Arena& arena : plan->arenas) {
    if (is_short(arena)) {
      free_arena(arena.device);
    }
    arenas_[arena.device].reserve(arena.bytes, arena.device);
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    carried_[port.slot].reserve(port.info.bytes(), port.device);
    slots_[port.slot] = carried_[port.slot].memory();
  }
}

void Context::bind(std::span<const Memory> outputs) {
  const Plan& plan = *instances_.front().plan();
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
  instances_.front().bind(regions.first(plan.arenas.size()), regions.subspan(plan.arenas.size()));
}

void Context::execute(Team& team, PlanReport* profile) {
  profile != nullptr ? instances_.front().profile(team, *profile) : instances_.front().execute(team);
  ++pieces_run_;
}

}  // namespace tercel
