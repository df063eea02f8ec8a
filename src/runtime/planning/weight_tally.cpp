#include "runtime/planning/weight_tally.h"

#include <utility>

namespace tercel {

WeightTally::Entry::Entry(WeightTally& tally, PlanPtr plan) : tally_(tally), plan_(std::move(plan)) {
  // All that allocates comes first, so that a failure leaves the counts as they were.
  for (const Plan::Weight& weight : plan_->weights) {
    tally_.uses_.try_emplace(Key(weight.key()));
  }
  for (const Plan::Weight& weight : plan_->weights) {
    if (tally_.uses_.find(weight.key())->second++ == 0) {
      tally_.bytes_ += weight.bytes();
    }
  }
}

WeightTally::Entry::~Entry() {
  for (const Plan::Weight& weight : plan_->weights) {
    if (const auto uses = tally_.uses_.find(weight.key()); --uses->second == 0) {
      tally_.bytes_ -= weight.bytes();
      tally_.uses_.erase(uses);
    }
  }
}

}  // namespace tercel
