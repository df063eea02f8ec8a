#pragma once

#include <list>
#include <mutex>
#include <stop_token>

#include "runtime/arguments.h"
#include "runtime/context.h"
#include "runtime/planner.h"

namespace tercel {

/// What a Session does, for any source of graphs. The source and the constants must outlive it.
class Engine {
 public:
  Engine(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
         const Backends& loaded = {});

  TensorMap run(const TensorMap& inputs, const std::stop_token& stop = {});
  void run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop = {});
  PlanReport plan(const ShapeMap& shapes = {});
  void prepare(const ShapeMap& shapes = {});

  int threads() const { return threads_; }

 private:
  /// All that a run changes.
  struct Workspace {
    Arguments arguments;
    PlanKey key;
    Context context;
  };

  class Loan;

  /// With `results`, the outputs are allocated there. Otherwise they go to `outputs`.
  void execute(const TensorMap& inputs, const TensorMap& outputs, TensorMap* results, const std::stop_token& stop);

  /// Where the memory limit is in the way, the contexts of earlier concurrent runs go first.
  void prepare(Context& context, const PlanPtr& plan, IScheduler& scheduler);
  bool drop_idle_workspaces();

  PlanPtr first_plan(Workspace& workspace, const ShapeMap& shapes);

  std::unique_ptr<IModelSource> float_io_;
  const IModelSource& source_;
  const ModelDescription& model_;
  int threads_;
  size_t plan_cache_size_;
  Placer placer_;
  Optimizer optimizer_;
  Planner planner_;
  MemoryBudget budget_;
  std::mutex mutex_;
  std::list<Workspace> idle_;  // The most recently used first, since its caches are warm.
};

}  // namespace tercel
