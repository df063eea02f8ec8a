#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "runtime/execution/plan_instance.h"
#include "runtime/execution/weight_cache.h"

namespace tercel {

/// One context's plan instances, in the order of their use. Finding, adding and evicting one take no longer when there
/// are thousands.
class InstanceCache {
 public:
  InstanceCache(WeightCache& weights, size_t capacity) : weights_(weights), capacity_(capacity) {}
  InstanceCache(const InstanceCache&) = delete;
  InstanceCache& operator=(const InstanceCache&) = delete;

  size_t size() const { return by_plan_.size(); }
  bool contains(const Plan& plan) const { return by_plan_.contains(&plan); }

  /// Finds or makes the plan's instance, which becomes the most recently used.
  PlanInstance& use(const PlanPtr& plan, IScheduler& scheduler);

  /// The instance to evict, or null if there is room. There is always room for the `depth + 1` plans of the current
  /// run.
  const PlanInstance* surplus(size_t depth) const;

  void erase(const Plan& plan);

  template <typename Predicate>
  void erase_if(Predicate is_erased) {
    std::erase_if(by_plan_, [&](const auto& item) { return is_erased(item.second->instance); });
    for (Entries* entries : {&in_loops_, &outside_loops_}) {
      entries->remove_if([&](const Entry& entry) { return is_erased(entry.instance); });
    }
    loop_shares_ = 0;
    for (const Entry& entry : in_loops_) {
      loop_shares_ += entry.instance.plan()->cache_share;
    }
  }

  template <typename Action>
  void for_each(Action action) {
    for (Entries* entries : {&in_loops_, &outside_loops_}) {
      for (Entry& entry : *entries) {
        action(entry.instance);
      }
    }
  }

 private:
  struct Entry {
    Entry(const PlanPtr& plan, WeightCache& weights, IScheduler& scheduler) : instance(plan, weights, scheduler) {}

    PlanInstance instance;
    uint64_t last_used = 0;
  };
  using Entries = std::list<Entry>;  // The most recently used first.

  Entries& entries_for(const Plan& plan) { return plan.is_in_loop ? in_loops_ : outside_loops_; }

  WeightCache& weights_;
  size_t capacity_;
  Entries in_loops_;
  size_t loop_shares_ = 0;  // Of the plans in loops.
  Entries outside_loops_;
  std::unordered_map<const Plan*, Entries::iterator> by_plan_;
  uint64_t clock_ = 0;
};

}  // namespace tercel
