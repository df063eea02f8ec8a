#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/fork.h"
#include "runtime/planning/plan_tree.h"

namespace tercel {

/// The ranges of lengths that the model could not be planned for, so that each costs one import and not one for each
/// length. Any number of threads may use it.
class RangeRefusals {
 public:
  using Refusal = std::shared_ptr<const NeedsExactLength>;

  explicit RangeRefusals(size_t capacity) : capacity_(capacity) {}

  /// Null if the range is not known to be refused.
  Refusal find(const Guard& start) {
    const std::lock_guard lock(mutex_);
    const auto known = refusals_.empty() ? refusals_.end() : refusals_.find(start);
    return known != refusals_.end() ? known->second : nullptr;
  }

  Refusal add(const Guard& start, NeedsExactLength reason) {
    Refusal refusal = std::make_shared<const NeedsExactLength>(std::move(reason));
    const std::lock_guard lock(mutex_);
    if (refusals_.size() >= capacity_) {
      refusals_.clear();
    }
    refusals_.emplace(start, refusal);
    return refusal;
  }

 private:
  size_t capacity_;
  Mutex mutex_;
  std::unordered_map<Guard, Refusal, Guard::Hash> refusals_;
};

}  // namespace tercel
