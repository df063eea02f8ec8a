#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace tercel {

/// How many threads to run by default: one for each physical core that this thread may use, or for each fast one where
/// they differ, up to the cgroup quota.
int available_cpus();
int available_cpus(const std::vector<int>& cores, const std::filesystem::path& root);

/// The tightest CPU quota on this process's cgroup or any above it, in whole CPUs, rounded up. `root` is the folder
/// that holds `proc` and `sys`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tercel
