#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <stop_token>
#include <string>

#include "core/fork.h"
#include "runtime/execution/arguments.h"
#include "runtime/execution/context.h"
#include "runtime/execution/kept_state.h"
#include "runtime/execution/loop_lists.h"
#include "runtime/planning/planner.h"

namespace tercel {

/// What a Session does, for any source of graphs. The source and the constants must outlive it.
class Engine {
 public:
  /// A sibling runs another signature of the same file. The two share their state and their memory limit.
  Engine(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
         const Engine* sibling = nullptr);
  ~Engine() { drop_idle_workspaces(); }

  TensorMap run(const TensorMap& inputs, const std::stop_token& stop = {});
  void run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop = {});
  PlanReport profile(const TensorMap& inputs);
  PlanReport plan(const ShapeMap& shapes = {});
  void prepare(const ShapeMap& shapes = {});
  void reset_state() { state_.reset(); }

  int threads() const { return threads_; }

 private:
  /// All that a run changes.
  struct Workspace {
    Arguments arguments;
    PlanKey key;
    Context context;
    LoopLists lists = {};

    /// After a piece that is not the last has run, readies the key and the slots for the next.
    void pass_cut(const Plan& plan);
  };

  /// Plans for one list of backends.
  struct Route {
    Route(Backends backends, const Engine& engine, ConstantStore& constants, const SessionOptions& options);

    Placer placer;
    Optimizer optimizer;
    Planner planner;
  };

  struct Shared {
    Shared(size_t memory_limit, size_t state_count) : budget(memory_limit), state(state_count, budget) {}

    MemoryBudget budget;
    KeptState state;
  };

  class Loan;

  /// Starts the key and the context from the workspace's arguments, and calls `action(planner)`. If a device fails,
  /// does so again on the next route, which runs with these arguments then start from. If the meter refuses an
  /// allocation, makes room and tries once more.
  template <typename Action>
  void on_working_route(Workspace& workspace, Action action);
  size_t first_route(const PlanKey& key);
  void leave_route(size_t route, Workspace& workspace, const Error& reason);

  /// Calls `use(plan)` with the first piece of a first run and then, if that leaves state, of the run after it.
  template <typename Use>
  void plan_ahead(Workspace& workspace, const ShapeMap& shapes, Use use);

  /// With `results`, the outputs are allocated there. Otherwise they go to `outputs`.
  void execute(const TensorMap& inputs, const TensorMap& outputs, TensorMap* results, const std::stop_token& stop,
               PlanReport* profile = nullptr);

  /// Where the memory limit is in the way, the contexts of earlier concurrent runs go first.
  void prepare(Context& context, const PlanPtr& plan, IScheduler& scheduler);
  bool drop_idle_workspaces();
  void make_room(Workspace& workspace);
  void read_ahead();

  std::unique_ptr<IModelSource> float_io_;
  const IModelSource& source_;
  const ModelDescription& model_;
  int threads_;
  size_t plan_cache_size_;
  size_t time_limit_ms_;
  Log log_;
  std::deque<Route> routes_;  // Each after the first does without one more backend that has a device.
  std::shared_ptr<Shared> shared_;
  MemoryBudget& budget_ = shared_->budget;
  KeptState& state_ = shared_->state;
  Mutex mutex_;
  std::list<Workspace> idle_;                   // The most recently used first, since its caches are warm.
  std::map<std::string, size_t> later_routes_;  // By the start of the key.
  std::string last_failure_;
  size_t calls_ = 0;
  std::atomic<bool> has_read_ahead_ = false;
};

}  // namespace tercel
