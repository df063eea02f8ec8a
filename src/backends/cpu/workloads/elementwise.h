#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/workloads/strided_loop.h"
#include "tercel/sdk/descriptors/elementwise.h"

namespace tercel::cpu {

/// For float32.
UnaryKernel find_unary_kernel(const Kernels& kernels, UnaryOperation operation);

/// Kernels, in the form that a StridedLoop runs.
BlockFunction on_blocks(UnaryKernel kernel, float alpha = 0, float beta = 0);
BlockFunction on_blocks(BinaryKernel kernel);

}  // namespace tercel::cpu
