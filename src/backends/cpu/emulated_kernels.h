#pragma once

#include <vector>

#include "backends/cpu/kernel_sets.h"

namespace tercel::cpu {

/// For tests, in the library `tercel_emulated_kernels`: the kernels with the vector widths and tiles of the wider
/// instruction sets, on the generic layer, so that any processor runs them.
std::vector<const Kernels*> emulated_kernels();

}  // namespace tercel::cpu
