#pragma once

#include <filesystem>
#include <optional>

namespace tercel {

/// How many threads can run at once, by this process's CPU affinity and cgroup quota.
int available_cpus();

/// The tightest CPU quota on this process's cgroup or any above it, in whole CPUs, rounded up. `root` is the folder
/// that holds `proc` and `sys`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tercel
