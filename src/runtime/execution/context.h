#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "runtime/execution/instance_cache.h"
#include "runtime/execution/memory_budget.h"
#include "runtime/execution/plan_instance.h"
#include "runtime/execution/reused_buffer.h"
#include "runtime/reports.h"

namespace tercel {

/// The memory and the workloads that one run at a time uses. One arena on the host, and one on each device, serve
/// every plan.
class Context {
 public:
  /// Keeps the workloads of at most `capacity` plans, or of all the subgraphs of a run if they are more.
  Context(MemoryBudget& budget, WeightCache& weights, size_t capacity)
      : budget_(budget), weights_(weights), instances_(weights, capacity) {}

  /// Puts the model's inputs in the first slots, and empties the others.
  void start_run(std::span<const Memory> inputs);

  /// Changes the model's inputs in the middle of a run.
  void move_inputs(std::span<const Memory> inputs);

  /// Gets the plan's weights and memory, if the budget allows. Before a graph break, each output gets a buffer.
  /// `depth` is that of the run's cursor in the plan tree.
  void prepare(const PlanPtr& plan, size_t depth, IScheduler& scheduler);

  /// Readies the plan last prepared for the slots as they stand. In the last subgraph the outputs go to `outputs`.
  void bind(std::span<const Memory> outputs);

  /// With a profile, also adds the workloads and their times to it.
  void execute(Team& team, Profile* profile);

  /// After a failure: undoes what this run has updated in place. Only its last plan can have.
  void roll_back() noexcept;

  /// Ends the run, after which there is nothing to roll back.
  void finish_run() { executed_last_ = nullptr; }

  /// The memory in a slot: a model's input, or a tensor that an earlier subgraph of this run has written.
  const Memory& slot(size_t index) const { return slots_[index]; }

  // For the edges of loops, after `execute`.

  /// Gives `to` the buffer of `from`, and `from` the old one to use again.
  void move_slot(size_t from, size_t to);

  /// Makes a slot's buffer on the host hold at least `bytes`, if the budget allows, and keeps its content.
  std::byte* grow_slot(size_t index, size_t bytes);

  /// Puts memory that another slot owns in a slot.
  void lend_slot(size_t index, const Memory& memory);

  /// Frees all that it holds, between runs. The weights go when the next plan is known, unless that uses them.
  void clear();

  /// Between runs: gives up the buffers and the constants that only much larger shapes than the recent ones need.
  void trim();

 private:
  bool try_claim_all(const PlanPtr& plan, size_t bytes);
  void claim_memory(const PlanPtr& plan, size_t more_bytes = 0);
  void add_slots_up_to(size_t index);
  void reserve_slot(size_t index, size_t bytes, const IDevice* device);
  void recount_carried_bytes();
  ReusedBuffer& buffer_of(const Plan::Arena& arena) { return arenas_[{arena.device, arena.part}]; }
  void free_arena(ReusedBuffer& arena, const IDevice* device);

  MemoryBudget& budget_;
  WeightCache& weights_;
  InstanceCache instances_;
  PlanInstance* prepared_ = nullptr;
  PlanInstance* executed_last_ = nullptr;
  size_t recent_resized_bytes_ = 0;  // The most that one plan has needed since the last `trim`.
  std::map<std::pair<const IDevice*, size_t>, ReusedBuffer> arenas_;  // By device and part.
  std::vector<ReusedBuffer> carried_;                                 // By slot.
  size_t carried_bytes_ = 0;                                          // Their sum.
  std::vector<Memory> slots_;
  std::vector<Memory> regions_;  // The arenas and then the ports of the plan being run.
};

}  // namespace tercel
