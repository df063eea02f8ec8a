#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>

#include "core/fork.h"
#include "graph/model_source.h"
#include "runtime/planning/plan_key.h"

namespace tercel {

/// Finds a model's plans in a bounded cache, and makes those that are missing.
class Planner {
 public:
  Planner(const IModelSource& source, ConstantStore& constants, const Optimizer& optimizer, size_t capacity)
      : source_(source), constants_(constants), optimizer_(optimizer), capacity_(capacity) {}

  /// Hands `use` the plan of each piece in turn. To go on, it adds the cut's value to `key` and returns true.
  template <typename Use>
  void for_each_piece(const PlanKey& key, Use use) {
    for (PlanPtr plan = find(key); plan; plan = find(key)) {
      if (!use(plan)) {
        return;
      }
    }
    import_from(key, use);
  }

  void forget_plans();

 private:
  struct Entry {
    PlanPtr plan;
    uint64_t last_used;
  };

  PlanPtr find(const PlanKey& key);
  /// The cache keeps at least the key's pieces, since a run that evicted its own would plan again every time.
  PlanPtr find_or_make(const PlanKey& key, Piece piece);
  void import_from(const PlanKey& key, const std::function<bool(const PlanPtr&)>& use);

  const IModelSource& source_;
  ConstantStore& constants_;
  const Optimizer& optimizer_;
  size_t capacity_;
  Mutex mutex_;
  std::unordered_map<std::string, Entry> cache_;
  uint64_t clock_ = 0;
};

}  // namespace tercel
