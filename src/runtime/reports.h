#pragma once

#include "runtime/planning/plan.h"
#include "tercel/plan_report.h"

namespace tercel {

PlanReport report(const PlanPtr& plan);

/// Adds the profile of a piece that has just run to that of the whole run.
void add_piece(const PlanReport& piece, bool is_in_loop, PlanReport& whole);

}  // namespace tercel
