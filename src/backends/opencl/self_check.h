#pragma once

#include <optional>
#include <string>

#include "backends/opencl/launch_plan.h"

namespace tercel::opencl {

/// Drivers miscompile. This runs a launch's kernel in each of the probes that use it, and compares the results with the
/// reference backend's. Returns the first difference, which is empty if there is none, or nothing if no probe can run.
/// `planned_for` is the device of the launch's plan.
std::optional<std::string> check_kernel(const CLRuntime& runtime, const Device& planned_for, const Launch& launch);

}  // namespace tercel::opencl
