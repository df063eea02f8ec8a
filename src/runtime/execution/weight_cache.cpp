#include "runtime/execution/weight_cache.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <mutex>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "graph/located_error.h"
#include "runtime/execution/device_weights.h"

namespace tercel {
namespace {

/// Packing holds a tensor twice for a moment, which costs least before the other weights are in memory. So the packed
/// ones come first, from the largest down.
std::vector<size_t> loading_order(const std::vector<Plan::Weight>& weights) {
  std::vector<size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t index) {
    return std::tuple(weights[index].packing.has_value(), weights[index].bytes(), weights.size() - index);
  });
  return order;
}

}  // namespace

WeightCache::Lease::Lease(WeightCache& cache, const Plan& plan, IScheduler& scheduler)
    : cache_(cache), weights_(plan.weights.size()) {
  for (const auto& start : plan.early_starts) {
    start();
  }
  IWeightStore* store = cache.store_;
  std::vector<IWeightStore::Held> memory =
      store != nullptr ? store->map_weights(plan.weights, scheduler) : std::vector<IWeightStore::Held>(weights_.size());
  const BlockRecycler recycler;
  const std::vector<size_t> order = loading_order(plan.weights);
  load_device_weights(plan.weights, order, scheduler.threads(), memory);
  for (const size_t index : order) {
    const Plan::Weight& weight = plan.weights[index];
    const Packing* packing = weight.packing ? &*weight.packing : nullptr;
    if (!memory[index]) {
      memory[index] = blame(weight.origin, [&] {
        const IWeightStore::Held stored = store != nullptr ? store->read_weight(weight, scheduler) : nullptr;
        return stored ? stored : weight.constant->hold(packing, scheduler);
      });
    }
    weights_[index] = memory[index].get();
    resized_bytes_ += weight.constant->is_resized() ? weight.bytes() : 0;
  }

  const std::lock_guard lock(cache.mutex_);
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (!cache.leased_.contains(weights_[index])) {
      const Plan::Weight& weight = plan.weights[index];
      cache.unused_.emplace(weights_[index], Entry{weight.constant, weight.device,
                                                   weight.packing ? weight.packing->layout : "", memory[index]});
      cache.has_unused_ = true;
    }
  }
  // Only now, when nothing more can throw.
  for (const ITensorHandle* weight : weights_) {
    cache.add_lease(weight);
  }
}

WeightCache::Lease::~Lease() {
  const std::lock_guard lock(cache_.mutex_);
  for (const ITensorHandle* weight : weights_) {
    cache_.remove_lease(weight);
  }
}

void WeightCache::Lease::keep_shape_independent() const {
  const std::lock_guard lock(cache_.mutex_);
  for (const ITensorHandle* weight : weights_) {
    if (!cache_.leased_.at(weight).constant->is_resized()) {
      cache_.add_lease(weight);
    }
  }
}

void WeightCache::add_lease(const ITensorHandle* weight) {
  leased_.insert(unused_.extract(weight));
  ++leased_.at(weight).leases;
  has_unused_ = !unused_.empty();
}

void WeightCache::remove_lease(const ITensorHandle* weight) {
  if (--leased_.at(weight).leases == 0) {
    unused_.insert(leased_.extract(weight));
    has_unused_ = true;
  }
}

void WeightCache::evict_unused(const Plan* next) {
  if (has_unused_) {
    // A run that needs the room waits for an eviction that is under way.
    const std::lock_guard eviction_lock(eviction_mutex_);
    back_up_and_evict(next);
  }
}

void WeightCache::back_up_and_evict(const Plan* next) {
  // Like loading, a backup has no time limit: one that is shorter than the copying would otherwise fail every run.
  const Cancellation never;
  const CancellationScope scope(never);
  std::set<Plan::Weight::Key> wanted;
  if (next != nullptr) {
    std::ranges::transform(next->weights, std::inserter(wanted, wanted.end()), &Plan::Weight::key);
  }
  std::vector<Entry> evicted;  // The last to hold the memory, so that it is freed outside `mutex_`.
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [weight, entry] : unused_) {
      if (!wanted.contains({entry.constant.get(), entry.device, entry.layout})) {
        evicted.push_back(entry);
      }
    }
  }
  // All are backed up before any is freed, since with an overwritten file one may have to serve as another's input.
  Constant::RetainedValues retained;
  const auto irreplaceable =
      std::ranges::partition(evicted, [&](const Entry& entry) { return entry.constant->back_up(retained); });

  const std::lock_guard lock(mutex_);
  retained_.merge(retained);
  for (const Entry& entry : irreplaceable) {
    add_lease(entry.memory.get());
  }
  for (const Entry& entry : evicted) {
    unused_.erase(entry.memory.get());  // Unless it has been leased meanwhile.
  }
  has_unused_ = !unused_.empty();
}

void WeightCache::finish_run(bool had_graph_breaks) {
  if (has_unused_) {
    // This run needs no room, so it does not wait for another's eviction.
    if (const std::unique_lock eviction_lock(eviction_mutex_, std::try_to_lock); eviction_lock) {
      back_up_and_evict(nullptr);
    }
  }
  const BackupScope due = budget_.has_been_full() ? BackupScope::AllWeights
                          : had_graph_breaks      ? BackupScope::UnreadWeights
                                                  : BackupScope::Nothing;
  if (due > backed_up_) {
    const Cancellation never;
    const CancellationScope scope(never);
    source_.back_up(due);
    backed_up_ = due;
  }
}

}  // namespace tercel
