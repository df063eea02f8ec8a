#pragma once

#include <string>

#include "backends/opencl/launch_plan.h"

namespace tercel::opencl {

/// The self-check (self_check.h) of the kernel that undoes a run, which no probe reaches, since none fails. It updates
/// a tiny cache in place, and undoes that. Returns what was wrong, which is empty if nothing was.
std::string check_undo(const CLRuntime& runtime, const Device& planned_for);

}  // namespace tercel::opencl
