#pragma once

// The weights that a session holds, and the one place where it lets go of them.
//
// A shape that has run must go on giving the same answers after the model's file has been overwritten. While its
// weights are in memory that is so. But plans are dropped, to bound the plan cache, to keep a memory limit, or because
// their shapes are rare. So plans only lease weights from this cache, and one that no plan leases any more is evicted
// by one rule: first the bytes of the file that it is made from are backed up (see core/model_file.h). If the file has
// been overwritten already, the weight cannot be made again, and stays until the session ends.
//
// Two kinds of session will need the file in ways that an eviction cannot foresee, and back up more after a run:
//
// - With graph breaks, other data of the same shapes may take a branch whose weights no run has read. So those are
//   backed up.
// - Once a memory limit has been in the way, any weight may have to make room for another. So all are backed up.

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/fork.h"
#include "graph/model_source.h"
#include "runtime/execution/memory_budget.h"
#include "runtime/execution/weight_store.h"
#include "runtime/planning/plan.h"

namespace tercel {

class WeightCache {
 public:
  /// Keeps one plan's weights in memory. It must not outlive the cache.
  class Lease {
   public:
    /// Reads, folds and packs those that nothing holds yet, and that the store lacks.
    Lease(WeightCache& cache, const Plan& plan, IScheduler& scheduler);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// By the index in `Plan::weights`.
    const ITensorHandle& operator[](size_t index) const { return *weights_[index]; }

    /// Of the weights that were probably made for the plan's shapes alone; see `Constant::is_resized`.
    size_t resized_bytes() const { return resized_bytes_; }

    /// Keeps the plan's other weights until the session ends. A rare plan may be dropped for its masks, and should not
    /// have to pack its weights again.
    void keep_shape_independent() const;

   private:
    WeightCache& cache_;
    std::vector<const ITensorHandle*> weights_;
    size_t resized_bytes_ = 0;
  };

  /// `store` may be null.
  WeightCache(const IModelSource& source, MemoryBudget& budget, IWeightStore* store)
      : source_(source), budget_(budget), store_(store) {}

  /// Frees the weights that have no lease, except those that `next` is about to lease.
  void evict_unused(const Plan* next = nullptr);

  /// After a successful run: evicts, and makes the backups that are due.
  void finish_run(bool had_graph_breaks);

 private:
  struct Entry {
    ConstantPtr constant;
    const IDevice* device;
    std::string layout;
    std::shared_ptr<const ITensorHandle> memory;
    size_t leases = 0;  // One that must stay has a lease that never ends.
  };

  using Entries = std::map<const ITensorHandle*, Entry>;

  // With `eviction_mutex_` held.
  void back_up_and_evict(const Plan* next);

  // With `mutex_` held. An entry moves between the two maps as a node, so these do not allocate.
  void add_lease(const ITensorHandle* weight);
  void remove_lease(const ITensorHandle* weight);

  const IModelSource& source_;
  MemoryBudget& budget_;
  IWeightStore* store_;
  LongMutex eviction_mutex_;
  Mutex mutex_;
  Entries leased_;
  Entries unused_;
  Constant::RetainedValues retained_;
  std::atomic<bool> has_unused_ = false;  // Spares most runs the locks.
  std::atomic<BackupScope> backed_up_ = BackupScope::Nothing;
};

}  // namespace tercel
