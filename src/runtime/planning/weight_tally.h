#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "runtime/planning/plan.h"

namespace tercel {

/// Counts the uses of each weight in a changing set of plans. A change takes time for that plan's weights alone, so a
/// run may add thousands of plans one by one.
class WeightTally {
 public:
  /// The plan is in the tally for as long as this lasts.
  class Entry {
   public:
    Entry(WeightTally& tally, PlanPtr plan);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    const PlanPtr& plan() const { return plan_; }

   private:
    WeightTally& tally_;
    PlanPtr plan_;
  };

  /// Of all the weights, counting once those that plans share.
  size_t bytes() const { return bytes_; }

 private:
  /// A Plan::Weight::Key that can outlast the plan that it came from.
  using Key = std::tuple<const Constant*, const IDevice*, std::string>;

  std::map<Key, size_t, std::less<>> uses_;
  size_t bytes_ = 0;
};

}  // namespace tercel
