#include "core/fast_cores.h"

#include <algorithm>
#include <fstream>
#include <string>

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

}  // namespace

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

}  // namespace tercel
