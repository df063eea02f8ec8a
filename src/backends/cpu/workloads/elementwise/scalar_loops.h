#pragma once

// Elementwise operations that are too rare, or too cheap, to need vector kernels. Null means that there is no loop.

#include "backends/cpu/workloads/strided_loop.h"
#include "tercel/sdk/descriptors/elementwise.h"
#include "tercel/sdk/descriptors/reduction.h"

namespace tercel::cpu {

/// The trigonometric and hyperbolic functions of float32, but for tanh.
UnaryKernel scalar_kernel(UnaryOperation operation);

/// For integers and bool.
BlockFunction scalar_loop(const ElementwiseUnaryDescriptor& unary, DataType type);

BlockFunction scalar_loop(BinaryOperation operation, DataType type);
BlockFunction scalar_loop(ComparisonOperation operation, DataType type);
BlockFunction select_loop(size_t element_size);

/// A reduction of integers or bool, with 64-bit accumulators.
struct IntegerReductionKind {
  uint64_t identity;
  BlockFunction accumulate;  ///< totals = combine(totals, values): its operands are totals, totals, values.
  void (*finish)(const void* totals, int64_t count, int64_t divisor, void* output);
};

IntegerReductionKind integer_reduction_kind(ReduceOperation operation, DataType type);

/// Copies one- or four-byte elements at any strides.
void copy_loop(const Block& block, size_t element_size);

}  // namespace tercel::cpu
