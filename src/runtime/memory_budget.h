#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/plan.h"

namespace tercel {

/// Keeps the weights and the contexts of a session within its memory limit.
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

  /// Puts `claim` in place of the owner's last one, if the total then fits.
  bool try_claim(const void* owner, const Claim& claim);

  /// The same, but throws with the figure needed if it does not fit.
  void claim(const void* owner, const Claim& claim);

  void release(const void* owner);

  /// Throws if even a session that held nothing else could not run the plan.
  void check(const PlanPtr& plan) const;

 private:
  struct Total {
    size_t weights;
    size_t contexts;
  };

  Total total_with(const void* owner, const Claim& claim) const;
  void check(const Total& total) const;

  size_t limit_;
  std::mutex mutex_;
  std::map<const void*, Claim> claims_;
};

}  // namespace tercel
