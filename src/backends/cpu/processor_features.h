#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tercel::cpu {

/// The instruction set extensions that this processor has, of those that some kernel needs, by compilers' names.
std::vector<std::string_view> processor_features();

/// Asks Linux, once, for permission to use AMX, if the processor has it, and returns whether that was refused. The tile
/// registers enlarge signal frames, so Linux refuses if a thread has a small signal stack, and after agreeing it
/// refuses such stacks. So call this only in order to use AMX.
bool are_matrix_registers_withheld();

/// The width, in floats, of a core's FMA units at most. A wider vector takes several cycles to issue.
int multiplier_lanes();

/// The L2 size of the first core, or a common size if the system does not say.
int64_t second_level_cache_bytes();

}  // namespace tercel::cpu
