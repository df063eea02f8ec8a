#pragma once

#include "backends/cpu/workloads/offers.h"
#include "backends/cpu/workloads/strided_loop.h"

namespace tercel::cpu {

/// Broadcasts the inputs over the output.
StridedLoop loop_over(const QueueDescriptor& queue);

/// Reads the input in the output's order.
StridedLoop loop_over(const TransposeQueueDescriptor& queue);

/// The table is operand 2. It has no strides, so each block finds the whole of it at `origins[2]`.
StridedLoop loop_over(const QueueOf<LookupDescriptor>& queue);

/// The data pointers of the output and the inputs, in the order that a StridedLoop takes them.
PerOperand<const void*> origins_of(const QueueDescriptor& queue);

/// A workload that runs one function over the blocks of a StridedLoop.
template <typename QD>
class LoopWorkload final : public BaseWorkload<QD> {
 public:
  LoopWorkload(QD queue, BlockFunction function)
      : BaseWorkload<QD>(std::move(queue)), loop_(loop_over(this->data_)), function_(std::move(function)) {}

  void execute(IScheduler& scheduler) override { loop_.run(scheduler, origins_of(this->data_), function_); }

 private:
  StridedLoop loop_;
  BlockFunction function_;
};

}  // namespace tercel::cpu
