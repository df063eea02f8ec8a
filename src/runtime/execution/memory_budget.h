#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "core/fork.h"
#include "core/memory_meter.h"
#include "runtime/planning/plan.h"
#include "runtime/planning/weight_tally.h"

namespace tercel {

/// Admission control for a session's memory limit. Before a context allocates weights or an arena for a plan, it claims
/// all that it would then hold. Weights that several plans or contexts share count once. core/memory_meter.h covers the
/// transient memory that no plan states.
class MemoryBudget {
 public:
  /// What one context holds: memory of its own, and the weights of some plans.
  struct Claim {
    size_t bytes = 0;
    std::vector<PlanPtr> plans;
  };

  /// With 0 there is no limit.
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  bool has_limit() const { return limit_ != 0; }

  /// For a call to count its allocations on. Null if there is no limit.
  MeterPtr meter();

  /// Puts `claim` in place of the owner's last one, if the total then fits.
  bool try_claim(const void* owner, const Claim& claim);

  /// The same, but throws with the figure needed if it does not fit.
  void claim(const void* owner, const Claim& claim);

  // These follow a claim one plan at a time, without going over the plans that it has already.

  /// Adds a plan to the owner's claim, and makes `bytes` its own memory, if the total then fits.
  bool try_add(const void* owner, const PlanPtr& plan, size_t bytes);
  void remove(const void* owner, const Plan& plan);
  size_t plan_count(const void* owner);

  void release(const void* owner);

  /// Records that a plan was admitted only by dropping others.
  void note_eviction();

  /// Whether that has happened or an allocation has not fitted, so that the session may have to evict any weight.
  bool has_been_full();

  /// Throws if even a session that held nothing else could not run the plan.
  void check(const PlanPtr& plan) const;

 private:
  struct Total {
    size_t weights;
    size_t contexts;
  };

  struct GrantedClaim {
    size_t bytes = 0;
    std::map<const Plan*, WeightTally::Entry> plans = {};
  };

  Total total_with(const void* owner, const Claim& claim) const;
  void grant(const void* owner, const Claim& claim);
  void check(const Total& total) const;

  size_t limit_;
  Mutex mutex_;
  WeightTally weights_;
  std::map<const void*, GrantedClaim> claims_;
  bool has_evicted_ = false;
  MeterPtr meter_;
  uint32_t generation_ = fork_generation();
};

}  // namespace tercel
