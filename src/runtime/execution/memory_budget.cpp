#include "runtime/execution/memory_budget.h"

#include <mutex>

#include "core/errors.h"

namespace tercel {

MemoryBudget::Total MemoryBudget::total_with(const void* owner, const Claim& claim) const {
  Claim all = claim;
  for (const auto& [other_owner, other] : claims_) {
    if (other_owner != owner) {
      all.bytes += other.bytes;
      all.plans.insert(all.plans.end(), other.plans.begin(), other.plans.end());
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

bool MemoryBudget::try_claim(const void* owner, const Claim& claim) {
  const std::lock_guard lock(mutex_);
  const Total total = total_with(owner, claim);
  const bool fits = total.weights + total.contexts <= limit_;
  if (fits) {
    claims_[owner] = claim;
  }
  return fits;
}

void MemoryBudget::claim(const void* owner, const Claim& claim) {
  const std::lock_guard lock(mutex_);
  check(total_with(owner, claim));
  claims_[owner] = claim;
}

void MemoryBudget::release(const void* owner) {
  const std::lock_guard lock(mutex_);
  claims_.erase(owner);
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
