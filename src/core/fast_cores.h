#pragma once

#include <filesystem>
#include <vector>

namespace tercel {

/// Those of `cores` that are at least half as fast again as the slowest, by the capacities that Linux states. There are
/// none if the cores are alike. `root` is the folder that holds `sys`.
std::vector<int> fast_cores(const std::vector<int>& cores, const std::filesystem::path& root = "/");

}  // namespace tercel
