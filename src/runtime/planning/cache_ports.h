#pragma once

// What a finished plan does with the caller's memory, where that holds a cache.

#include "runtime/planning/growth.h"
#include "runtime/planning/input_slots.h"
#include "runtime/planning/plan.h"

namespace tercel {

/// Sets `Port::overwritable_slot`. An output may have an input's memory if only cache updates write it, since those can
/// be rolled back, and if the first of them is the last step that reads the input.
void find_overwritable_inputs(Plan& plan);

/// A port that grows has less memory than its shape states. Throws NeedsExactLength if a step touches one without being
/// given its pitch.
void check_pitches_are_given(const Plan& plan, const Growth& growth, const InputSlots& slots);

}  // namespace tercel
