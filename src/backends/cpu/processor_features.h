#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tercel::cpu {

/// The instruction set extensions that this processor has, of those that some kernel needs, by compilers' names.
std::vector<std::string_view> processor_features();

/// The width, in floats, of a core's FMA units at most. A wider vector takes several cycles to issue.
int multiplier_lanes();

/// The L2 size of the first core, or a common size if the system does not say.
int64_t second_level_cache_bytes();

}  // namespace tercel::cpu
