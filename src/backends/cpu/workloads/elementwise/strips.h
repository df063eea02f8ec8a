#pragma once

// Runs a kernel that knows only contiguous strips (kernels/elementwise/typed_kernels.h) on the blocks of a StridedLoop.
//
// An operand that is contiguous is read in place. Any other is first written out in a small buffer: a scalar is
// repeated, and short rows are joined end to end. For example, [1000,3] < [1,3] in float32 runs as strips of 320 rows,
// whose second operand is one buffer with 320 copies of the row.

#include <initializer_list>
#include <optional>

#include "backends/cpu/kernels/elementwise/typed_kernels.h"
#include "backends/cpu/workloads/strided_loop.h"

namespace tercel::cpu {

/// One of the block's inputs, or else a constant.
struct StripOperand {
  static StripOperand input_of(size_t index, DataType type) { return {size_of(type), index}; }
  static StripOperand constant_of(double value, DataType type);

  size_t size = 0;
  std::optional<size_t> input = {};
  uint64_t constant = 0;  ///< Its first `size` bytes.
};

/// Null if the kernel is.
BlockFunction on_strips(StripKernel kernel, DataType output, std::initializer_list<StripOperand> operands);

/// All are null for the 16-bit floats.
const TypedKernels& typed_kernels(const Kernels& kernels, DataType type);

/// Copies a block's first input to its output, at any strides.
void copy_block(const Block& block, size_t element_size);

}  // namespace tercel::cpu
