#include "runtime/execution/memory_budget.h"

#include <mutex>
#include <utility>

#include "core/errors.h"
#include "graph/located_error.h"

namespace tercel {

MemoryBudget::Total MemoryBudget::total_with(const void* owner, const Claim& claim) const {
  Claim all = claim;
  for (const auto& [other_owner, other] : claims_) {
    if (other_owner != owner) {
      all.bytes += other.bytes;
      for (const auto& [plan, entry] : other.plans) {
        all.plans.push_back(entry.plan());
      }
    }
  }
  return {weight_bytes(all.plans), all.bytes};
}

MeterPtr MemoryBudget::meter() {
  if (!has_limit()) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  // A forked child starts its own count, since the runs on its parent's other threads will never give theirs back.
  if (!meter_ || generation_ != fork_generation()) {
    meter_ = std::make_shared<MemoryMeter>(limit_);
    claims_.clear();
    generation_ = fork_generation();
  }
  return meter_;
}

void MemoryBudget::grant(const void* owner, const Claim& claim) {
  GrantedClaim granted{.bytes = claim.bytes};
  for (const PlanPtr& plan : claim.plans) {
    granted.plans.try_emplace(plan.get(), weights_, plan);
  }
  claims_[owner] = std::move(granted);
}

bool MemoryBudget::try_claim(const void* owner, const Claim& claim) {
  const std::lock_guard lock(mutex_);
  const Total total = total_with(owner, claim);
  const bool fits = total.weights + total.contexts <= limit_;
  if (fits) {
    grant(owner, claim);
  }
  return fits;
}

void MemoryBudget::claim(const void* owner, const Claim& claim) {
  const std::lock_guard lock(mutex_);
  check(total_with(owner, claim));
  grant(owner, claim);
}

bool MemoryBudget::try_add(const void* owner, const PlanPtr& plan, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const WeightTally::Entry trial(weights_, plan);
  size_t total = weights_.bytes() + bytes;
  for (const auto& [other_owner, other] : claims_) {
    total += other_owner != owner ? other.bytes : 0;
  }
  if (total > limit_) {
    return false;
  }
  GrantedClaim& granted = claims_[owner];
  granted.plans.try_emplace(plan.get(), weights_, plan);
  granted.bytes = bytes;
  return true;
}

void MemoryBudget::remove(const void* owner, const Plan& plan) {
  const std::lock_guard lock(mutex_);
  if (const auto claim = claims_.find(owner); claim != claims_.end()) {
    claim->second.plans.erase(&plan);
  }
}

size_t MemoryBudget::plan_count(const void* owner) {
  const std::lock_guard lock(mutex_);
  return claims_[owner].plans.size();
}

void MemoryBudget::release(const void* owner) {
  const std::lock_guard lock(mutex_);
  claims_.erase(owner);
}

void MemoryBudget::note_eviction() {
  const std::lock_guard lock(mutex_);
  has_evicted_ = true;
}

bool MemoryBudget::has_been_full() {
  if (!has_limit()) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  return has_evicted_ || (meter_ && meter_->refusals() != 0);
}

void MemoryBudget::check(const PlanPtr& plan) const {
  if (has_limit()) {
    check(Total{weight_bytes({&plan, 1}), plan->arena_bytes});
  }
}

void MemoryBudget::check(const Total& total) const {
  if (total.weights + total.contexts > limit_) {
    throw LocatedError(ErrorKind::MemoryLimit,
                       text("the session needs {} bytes ({} for weights, {} for running), but its memory limit is {}",
                            total.weights + total.contexts, total.weights, total.contexts, limit_));
  }
}

}  // namespace tercel
