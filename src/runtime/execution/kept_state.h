#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/fork.h"
#include "runtime/execution/arguments.h"
#include "runtime/execution/memory_budget.h"

namespace tercel {

/// The tensors that a model keeps from one run to the next. A run reads one copy and writes another, and they change
/// places only when it has succeeded.
class KeptState {
 public:
  KeptState(size_t count, MemoryBudget& budget)
      : is_needed_(count != 0), budget_(budget), current_(count), next_(count) {}

  /// The sole use of the state, for one run. Runs of a model that has none do not wait for each other.
  class Turn {
   public:
    /// Throws if the call is cancelled while it waits.
    explicit Turn(KeptState& state);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Puts the run's number and the state after the model's inputs.
    void set_inputs(Arguments& arguments) const;

    /// Puts memory for the new state after the model's outputs, if the budget allows. `plan` is the last subgraph.
    void set_outputs(Arguments& arguments, const Plan& plan);

    void commit();

   private:
    KeptState& state_;
  };

  /// Waits for its turn, as a run does.
  void reset();

 private:
  const bool is_needed_;
  MemoryBudget& budget_;
  std::vector<Tensor> current_;
  std::vector<Tensor> next_;
  bool has_run_ = false;
  std::atomic<int64_t> runs_started_ = 0;
  LongMutex mutex_;
};

}  // namespace tercel
