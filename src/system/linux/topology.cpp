#include "system/linux/topology.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "system/paths.h"

namespace tercel {
namespace {

// Little cores have about half the capacity of big ones, or less. Cores of one design that differ in clock are closer.
constexpr double kFastFactor = 1.5;

/// Or 0, if none is stated.
int capacity_of(int core, const std::filesystem::path& root) {
  int capacity = 0;
  std::ifstream(root / "sys/devices/system/cpu" / ("cpu" + std::to_string(core)) / "cpu_capacity") >> capacity;
  return capacity;
}

/// Version 2 has "quota period" or "max period" in one file. Version 1 has a file for each, and -1 for no quota.
std::optional<int> quota_in(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(static_cast<int>((quota - 1) / period + 1)) : std::nullopt;
}

/// The hardware threads (SMT) of one physical core have the same list. They share its multipliers and its caches.
std::string siblings_of(int core, const std::filesystem::path& root) {
  std::string siblings = std::to_string(core);
  std::ifstream(path_in(root, "sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list")) >> siblings;
  return siblings;
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // Each line is "id:controllers:path", with no controllers in version 2.
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string controllers = line.substr(first, second - first);
    if (second == std::string::npos || (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == line.npos)) {
      continue;
    }
    // In a container the mount's own root is the process's group, so a path that is missing does no harm.
    const std::filesystem::path mount = path_in(root, controllers.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    for (auto group = std::filesystem::path(line.substr(second + 1)).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> quota = quota_in(path_in(mount, group))) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) {
        break;
      }
    }
  }
  return tightest;
}

std::vector<int> fast_cores(const std::vector<int>& cores, const std::filesystem::path& root) {
  std::vector<int> capacities;
  for (const int core : cores) {
    if (capacities.emplace_back(capacity_of(core, root)) <= 0) {
      return {};
    }
  }
  const auto slowest = std::ranges::min_element(capacities);
  std::vector<int> fast;
  for (size_t index = 0; index < cores.size(); ++index) {
    if (capacities[index] >= *slowest * kFastFactor) {
      fast.push_back(cores[index]);
    }
  }
  return fast;
}

int available_cpus(const std::vector<int>& cores, const std::filesystem::path& root) {
  const std::vector<int> fast = fast_cores(cores, root);
  std::set<std::string> physical_cores;
  for (const int core : fast.empty() ? cores : fast) {
    physical_cores.insert(siblings_of(core, root));
  }
  const int count = std::max(static_cast<int>(physical_cores.size()), 1);
  return std::min(count, cgroup_cpu_quota(root).value_or(count));
}

}  // namespace tercel
