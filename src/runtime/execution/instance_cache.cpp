#include "runtime/execution/instance_cache.h"

#include <algorithm>

namespace tercel {

PlanInstance& InstanceCache::use(const PlanPtr& plan, IScheduler& scheduler) {
  Entries& entries = entries_for(*plan);
  if (const auto known = by_plan_.find(plan.get()); known != by_plan_.end()) {
    entries.splice(entries.begin(), entries, known->second);
  } else {
    Entries made;  // Joins the cache only when nothing more can fail.
    made.emplace_back(plan, weights_, scheduler);
    by_plan_.emplace(plan.get(), made.begin());
    entries.splice(entries.begin(), made);
    loop_shares_ += plan->is_in_loop ? plan->cache_share : 0;
  }
  entries.front().last_used = ++clock_;
  return entries.front().instance;
}

const PlanInstance* InstanceCache::surplus(size_t depth) const {
  if (outside_loops_.size() + whole_plans(loop_shares_) <= capacity_ || by_plan_.size() <= depth + 1) {
    return nullptr;
  }
  // A loop on ever new shapes makes room among its own, so that the weights before and after it stay packed.
  const bool loops_have_most = whole_plans(loop_shares_) > capacity_ / 2 && in_loops_.size() > depth + 1;
  const bool oldest_is_in_loop =
      outside_loops_.empty() || (!in_loops_.empty() && in_loops_.back().last_used < outside_loops_.back().last_used);
  return &(loops_have_most || oldest_is_in_loop ? in_loops_ : outside_loops_).back().instance;
}

void InstanceCache::erase(const Plan& plan) {
  loop_shares_ -= plan.is_in_loop ? plan.cache_share : 0;
  entries_for(plan).erase(by_plan_.extract(&plan).mapped());
}

}  // namespace tercel
