#pragma once

// What Linux states about cores and quotas. `root` is the folder that holds `proc` and `sys`.

#include <filesystem>
#include <optional>
#include <vector>

namespace tercel {

/// Those of `cores` that are at least half as fast again as the slowest, by their capacities.
std::vector<int> fast_cores(const std::vector<int>& cores, const std::filesystem::path& root);

int available_cpus(const std::vector<int>& cores, const std::filesystem::path& root);

/// The tightest CPU quota on this process's cgroup or any above it, in whole CPUs, rounded up.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace tercel
