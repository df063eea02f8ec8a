#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>

#include "runtime/planning/plan.h"
#include "tercel/plan_report.h"

namespace tercel {

PlanReport report(const PlanPtr& plan);

/// The report of a whole run, with its times, gathered subgraph by subgraph.
class Profile {
 public:
  /// A loop's iterations on the same shapes add up, in one set of rows.
  void add(const PlanReport& subgraph, bool is_in_loop);

  PlanReport& whole() { return whole_; }

 private:
  PlanReport whole_;
  std::unordered_map<std::string, size_t> first_rows_;  // Of the subgraphs in loops, by their workloads' descriptions.
};

}  // namespace tercel
