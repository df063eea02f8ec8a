#pragma once

// Elementwise operations that are too rare, or too cheap, to need vector kernels. Null means that there is no loop.

#include "backends/cpu/workloads/strided_loop.h"
#include "tercel/sdk/descriptors/elementwise.h"

namespace tercel::cpu {

BlockFunction scalar_loop(const ElementwiseUnaryDescriptor& unary, DataType type);
BlockFunction scalar_loop(BinaryOperation operation, DataType type);
BlockFunction scalar_loop(ComparisonOperation operation, DataType type);
BlockFunction select_loop(size_t element_size);

/// Copies four-byte elements at any strides.
void copy_loop(const Block& block);

}  // namespace tercel::cpu
