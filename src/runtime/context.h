#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/memory_budget.h"
#include "runtime/plan_instance.h"

namespace tercel {

/// The memory and the workloads that one run at a time uses. Its one arena serves every plan.
class Context {
 public:
  /// Keeps the workloads of at most `capacity` plans, or of all the pieces of a run if they are more.
  Context(MemoryBudget& budget, size_t capacity) : budget_(budget), capacity_(capacity) {}

  /// Puts the model's inputs in the first slots, and empties the others.
  void start_run(std::span<void* const> inputs);

  /// Makes all that the plan needs to run, if the budget allows. In a piece before a cut, each output gets a buffer.
  void prepare(const PlanPtr& plan, IScheduler& scheduler);

  /// Runs the plan last prepared, on the slots as they stand. In the last piece the outputs go to `outputs`.
  void execute(std::span<void* const> outputs, Team& team);

  /// The memory in a slot: a model's input, or a tensor that an earlier piece of this run has written.
  void* slot(size_t index) const { return slots_[index]; }

 private:
  /// Grows, and forgets its content when it does.
  struct Buffer {
    void reserve(size_t needed);

    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
  };

  void claim_memory(const PlanPtr& plan);

  MemoryBudget& budget_;
  size_t capacity_;
  size_t pieces_run_ = 0;
  std::list<PlanInstance> instances_;  // The most recently used first.
  Buffer arena_;
  std::vector<Buffer> carried_;  // By slot.
  std::vector<void*> slots_;
  std::vector<void*> ports_;
};

}  // namespace tercel
