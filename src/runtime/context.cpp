#include "runtime/context.h"

#include <algorithm>

#include "core/aligned_memory.h"

namespace tercel {
namespace {

std::span<const Plan::Port> carried_outputs(const Plan& plan) {
  return plan.is_last() ? std::span<const Plan::Port>() : plan.outputs();
}

}  // namespace

void Context::Buffer::reserve(size_t needed) {
  if (needed > bytes) {
    *this = {};  // Frees first, so that the old and the new memory are never held together.
    *this = {allocate_aligned(needed), needed};
  }
}

void Context::start_run(std::span<void* const> inputs) {
  pieces_run_ = 0;
  slots_.resize(std::max(slots_.size(), inputs.size()));
  std::fill(std::ranges::copy(inputs, slots_.begin()).out, slots_.end(), nullptr);
}

void Context::claim_memory(const PlanPtr& plan) {
  const auto is_live = [&](size_t slot) { return slots_[slot] != nullptr; };
  MemoryBudget::Claim least{plan->arena_bytes, {plan}};
  MemoryBudget::Claim all{std::max(arena_.bytes, plan->arena_bytes), {plan}};
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    least.bytes += is_live(slot) ? carried_[slot].bytes : 0;
    all.bytes += carried_[slot].bytes;
  }
  for (const Plan::Port& port : carried_outputs(*plan)) {
    least.bytes += port.info.bytes();
    all.bytes += port.info.bytes() - std::min(port.info.bytes(), carried_[port.slot].bytes);
  }
  for (const PlanInstance& instance : instances_) {
    all.plans.push_back(instance.plan());
  }
  if (budget_.try_claim(this, all)) {
    return;
  }
  budget_.claim(this, least);
  std::erase_if(instances_, [&](const PlanInstance& instance) { return instance.plan() != plan; });
  arena_ = {};
  for (size_t slot = 0; slot < carried_.size(); ++slot) {
    if (!is_live(slot)) {
      carried_[slot] = {};
    }
  }
}

void Context::prepare(const PlanPtr& plan, IScheduler& scheduler) {
  const auto known = std::ranges::find(instances_, plan, &PlanInstance::plan);
  const bool is_new = known == instances_.end();
  bool grows = is_new || plan->arena_bytes > arena_.bytes;
  for (const Plan::Port& port : carried_outputs(*plan)) {
    carried_.resize(std::max<size_t>(carried_.size(), port.slot + 1));
    slots_.resize(std::max(slots_.size(), carried_.size()));
    grows = grows || port.info.bytes() > carried_[port.slot].bytes;
  }
  if (grows && budget_.has_limit()) {
    claim_memory(plan);
  }

  if (is_new) {
    // The oldest goes only afterwards, so that the weights that it shares with this plan stay packed.
    instances_.emplace_front(plan, scheduler);
    if (instances_.size() > std::max(capacity_, pieces_run_ + 1)) {
      instances_.pop_back();
    }
  } else {
    instances_.splice(instances_.begin(), instances_, known);
  }
  arena_.reserve(plan->arena_bytes);
  for (const Plan::Port& port : carried_outputs(*plan)) {
    carried_[port.slot].reserve(port.info.bytes());
    slots_[port.slot] = carried_[port.slot].memory.get();
  }
  ports_.reserve(plan->ports.size());
}

void Context::execute(std::span<void* const> outputs, Team& team) {
  const Plan& plan = *instances_.front().plan();
  ports_.clear();
  for (const Plan::Port& port : plan.inputs()) {
    ports_.push_back(slots_[port.slot]);
  }
  for (const Plan::Port& port : plan.outputs()) {
    ports_.push_back(plan.is_last() ? outputs[port.slot] : slots_[port.slot]);
  }
  instances_.front().execute(arena_.memory.get(), ports_, team);
  ++pieces_run_;
}

}  // namespace tercel
