#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/constants/fact_store.h"
#include "runtime/planning/plan.h"

namespace tercel {

/// Keeps packed weights beyond the process, as those in runtime/prepared do. A session that has one asks it for each
/// weight before packing that.
class IWeightStore : public IFactStore {
 public:
  using Held = std::shared_ptr<const ITensorHandle>;

  /// For each weight, the bytes that packing would give if they are in memory that processes share, and otherwise null.
  virtual std::vector<Held> map_weights(std::span<const Plan::Weight> weights, IScheduler& scheduler) = 0;

  /// Asked about each of the others. The same bytes in the process's own memory, or null.
  virtual Held read_weight(const Plan::Weight& weight, IScheduler& scheduler) = 0;

  /// Makes sure that the weights which it has given are still right. The result is for `finish_run`.
  virtual uint64_t start_run() { return 0; }

  /// Throws if they have not been right throughout.
  virtual void finish_run(uint64_t /*start*/) {}
};

}  // namespace tercel
