#pragma once

#include <cstddef>
#include <list>
#include <span>

#include "core/fork.h"
#include "runtime/execution/arguments.h"
#include "runtime/execution/context.h"
#include "runtime/execution/loop_lists.h"
#include "runtime/execution/memory_budget.h"
#include "runtime/planning/plan_tree.h"

namespace tercel {

/// All that a run changes. It is reused from run to run, which is why a warm run allocates nothing.
class Workspace {
 public:
  Workspace(const ModelDescription& model, std::span<const StateLink> state_links, MemoryBudget& budget,
            WeightCache& weights, size_t plan_capacity)
      : arguments(model, state_links), context(budget, weights, plan_capacity) {}

  /// The guard of the first plan for these arguments. It lasts until the next call of this or of `guard_after`.
  const Guard& start_guard();

  /// After a subgraph that is not the last has run: readies the slots for the next, and returns that one's guard.
  const Guard& guard_after(const Plan& plan);

  /// After a failure: leaves each tensor that is both an input and an output as the run found it.
  void roll_back() noexcept;

  Arguments arguments;
  Context context;

 private:
  void clear_guard();
  void cross_loop_edge(const Plan& plan);

  LoopLists lists_;
  Guard guard_;
};

/// A session's workspaces: one for each caller that has been in it at the same time.
class WorkspacePool {
 public:
  /// Takes an idle workspace, or makes one, and hands it back at the end of the call.
  class Checkout {
   public:
    explicit Checkout(WorkspacePool& pool);
    Checkout(const Checkout&) = delete;
    Checkout& operator=(const Checkout&) = delete;
    ~Checkout();

    Workspace& workspace() { return held_.front(); }

    /// As `Context::prepare`. Where the memory limit is in the way, the idle workspaces go first.
    void prepare(const PlanPtr& plan, size_t depth, IScheduler& scheduler);

   private:
    WorkspacePool& pool_;
    std::list<Workspace> held_;
  };

  WorkspacePool(const ModelDescription& model, std::span<const StateLink> state_links, MemoryBudget& budget,
                WeightCache& weights, size_t plan_capacity)
      : model_(model), state_links_(state_links), budget_(budget), weights_(weights), plan_capacity_(plan_capacity) {}
  ~WorkspacePool() { drop_idle(); }

  /// Returns whether there were any.
  bool drop_idle();

 private:
  const ModelDescription& model_;
  std::span<const StateLink> state_links_;
  MemoryBudget& budget_;
  WeightCache& weights_;
  size_t plan_capacity_;
  Mutex mutex_;
  std::list<Workspace> idle_;  // The most recently used first, since its caches are warm.
  size_t calls_ = 0;
};

}  // namespace tercel
