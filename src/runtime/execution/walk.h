#pragma once

// One run's way through the plan tree: execute a node's plan, read the value at its graph break, and take the edge with
// that guard, until the last plan has written the outputs. A warm run does nothing else.
//
// On a miss the engine starts the importer, and passes each subgraph that it builds to the walk. An importer cannot
// begin in the middle of a model, so at first it repeats subgraphs that have run already. For those, the walk replays
// the values on its path through the tree. From the miss on, it plans and executes each subgraph as it comes. So a run
// imports the model at most once, however many plans are missing.

#include <vector>

#include "core/thread_pool.h"
#include "runtime/execution/kept_state.h"
#include "runtime/execution/result_pool.h"
#include "runtime/execution/workspace.h"
#include "runtime/planning/optimizer.h"
#include "runtime/planning/plan_tree.h"
#include "runtime/reports.h"

namespace tercel {

/// What one call of a session gives its walk.
struct Call {
  const ModelDescription& model;
  WorkspacePool::Checkout& checkout;
  KeptState::Turn& turn;
  Team& team;
  const TensorMap& outputs;
  TensorMap* results;  ///< If not null it is `outputs`, whose tensors are allocated once their shapes are known.
  ResultPool& result_pool;
  Profile* profile;
};

class Walk {
 public:
  Walk(PlanTree& plans, const Optimizer& optimizer, const Call& call);

  /// Executes plans from the start. Returns true if the run has ended, and false at a miss.
  bool follow_cached_plans();

  /// After a miss: takes the importer's next subgraph, and returns the value that the importer must go on with.
  BreakValue cross_break(Subgraph subgraph);

  /// Takes the importer's last subgraph, and ends the run.
  void finish(Subgraph subgraph);

  bool has_crossed_a_break() const { return cursor_.depth() != 0; }

 private:
  void plan_if_missing(Subgraph subgraph);
  void allocate_results(const Plan& plan);
  void execute();
  void execute_and_advance();

  const Optimizer& optimizer_;
  Call call_;
  Workspace& workspace_;
  PlanTree::Cursor cursor_;
  std::vector<const BreakValue*> replay_;  // At the breaks between the importer and the cursor, the next one last.
};

/// Plans the subgraph of the node that a run has reached. Its inputs lie where they are in the workspace's slots now.
PlanPtr plan_subgraph(Subgraph subgraph, const PlanTree::Cursor& cursor, const Workspace& workspace,
                      const Optimizer& optimizer);

}  // namespace tercel
