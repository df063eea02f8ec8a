#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "core/thread_pool.h"
#include "runtime/plan.h"

namespace tercel {

/// A plan's handles and workloads, for one context.
class PlanInstance {
 public:
  /// Packs those of the plan's weights that nothing holds yet.
  PlanInstance(PlanPtr plan, IScheduler& scheduler);

  const PlanPtr& plan() const { return plan_; }

  /// Runs the workloads on this arena and on this memory for each of the plan's ports.
  void execute(std::byte* arena, std::span<void* const> ports, Team& team);

 private:
  /// A workload's input or output that lies in a port's memory.
  struct PortUse {
    size_t step;
    size_t index;
    Plan::TensorIndex tensor;
    bool is_output;
  };

  std::unique_ptr<ITensorHandle> make_handle(const Plan::Tensor& tensor);
  void add_workload(const Plan::Step& step);

  PlanPtr plan_;
  PassthroughTensorHandle arena_;
  std::deque<PassthroughTensorHandle> ports_;
  std::vector<std::vector<PortUse>> port_uses_;
  std::vector<Constant::Values> weights_;
  std::vector<std::unique_ptr<ITensorHandle>> handles_;
  std::vector<std::unique_ptr<IWorkload>> workloads_;
};

}  // namespace tercel
