#pragma once

// The binary operations that have no vector instruction: integer division, powers, shifts and the like.

#include "backends/cpu/kernels/elementwise/typed_kernels.h"
#include "tercel/sdk/descriptors/elementwise.h"

namespace tercel::cpu {

/// Null if there is none.
StripKernel scalar_loop(BinaryOperation operation, DataType type);

}  // namespace tercel::cpu
