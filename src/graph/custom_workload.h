#pragma once

#include <vector>

#include "tercel/sdk/workload.h"

namespace tercel {

/// Calls a custom operator's kernel, for any backend that works on the host's memory.
class CustomWorkload final : public BaseWorkload<QueueOf<CustomDescriptor>> {
 public:
  explicit CustomWorkload(QueueOf<CustomDescriptor> queue);

  void execute(IScheduler& scheduler) override;

 private:
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace tercel
