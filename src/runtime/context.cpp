#include "runtime/context.h"

#include <algorithm>
#include <cstring>

#include "core/raw_bytes.h"

namespace tercel {
namespace {

std::span<const Plan::Port> carried_outputs(const Plan& plan) {
  return plan.is_last() ? std::span<const Plan::Port>() : plan.outputs();
}

}  // namespace

bool Context::Buffer::holds(size_t needed, const IDevice* device) const {
  return handle && needed <= bytes && handle->device() == device;
}

void Context::Buffer::reserve(size_t needed, const IDevice* device) {
  if (!holds(needed, device)) {
    *this = {};  // Frees first, so that the old and the new memory are never held together.
    *this = {allocate_bytes(needed, device), needed};
  }
}

Memory Context::Buffer::memory() const {
  return handle->device() != nullptr ? Memory{.on_device = handle.get()} : Memory{.host = handle->map_for_writing()};
}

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
    Buffer larger;
    larger.reserve(room, nullptr);
    if (const Buffer& old = carried_[index]; old.holds(0, nullptr)) {
      std::memcpy(larger.memory().host, old.memory().host, old.bytes);
    }
    carried_[index] = std::move(larger);
  }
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
  arenas_.clear();
  carried_.clear();
  budget_.release(this);
}

void Context::free_arena(const IDevice* device) {
  arenas_[device] = {};
  if (device != nullptr) {
    std::ranges::for_each(instances_, &PlanInstance::unbind);  // Their kernels hold on to it.
  }
}

void Context::claim_memory(const PlanPtr& plan, size_t more_bytes) {
  const auto is_live = [&](size_t slot) { return slots_[slot] != Memory(); };
  const auto growth = [](size_t needed, const Buffer& buffer) { return needed - std::min(needed, buffer.bytes); };
  MemoryBudget::Claim least{plan->arena_bytes + more_bytes, {plan}};
  MemoryBudget::Claim all{more_bytes, {plan}};
  for (const Plan::Arena& arena : plan->arenas) {
    all.bytes += growth(arena.bytes, arenas_[arena.device]);
  }
  for (const auto& [device, arena] : arenas_) {
    all.bytes += arena.bytes;
  }
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    least.bytes += is_live(slot) ? carried_[slot].bytes : 0;
    all.bytes += carried_[slot].bytes;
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
  std::erase_if(instances_by_plan_, [&](const auto& entry) { return entry.first != plan.get(); });
  std::erase_if(instances_, [&](const PlanInstance& instance) { return instance.plan() != plan; });
  for (const auto& [device, arena] : arenas_) {
    free_arena(device);
  }
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    if (!is_live(slot)) {
      carried_[slot] = {};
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
  for (const Plan::Arena& arena : plan->arenas) {
    if (is_short(arena)) {
      free_arena(arena.device);
      arenas_[arena.device].reserve(arena.bytes, arena.device);
    }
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
