#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tercel::cpu {

/// Of the processor's features that some kernel needs, those that it has, by the names that compilers give them.
std::vector<std::string_view> processor_features();

/// Asks Linux, once, for the use of the processor's matrix registers, if it has any. Their state enlarges signal
/// frames, so Linux refuses where a thread has a small signal stack, and later refuses such stacks. Ask only to use
/// them.
bool are_matrix_registers_withheld();

/// The most floats that one of a core's multipliers takes in a cycle. A wider vector takes several turns.
int multiplier_lanes();

/// Of the first core, or a common size if the system does not say.
int64_t second_level_cache_bytes();

}  // namespace tercel::cpu
