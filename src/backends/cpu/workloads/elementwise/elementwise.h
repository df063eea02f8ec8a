#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/workloads/strided_loop.h"
#include "tercel/sdk/descriptors/elementwise.h"

namespace tercel::cpu {

/// For float32.
UnaryKernel find_unary_kernel(const Kernels& kernels, UnaryOperation operation);

/// Adapts a kernel to the blocks of a StridedLoop.
BlockFunction on_blocks(UnaryKernel kernel, float alpha = 0, float beta = 0);

template <typename T>
BlockFunction on_blocks(BinaryKernel<T> kernel) {
  const auto function = [=](const Block& block) {
    const Repeated repeated = block.step(0) == 0 ? Repeated::A : block.step(1) == 0 ? Repeated::B : Repeated::Neither;
    kernel(
        {block.rows.extent, block.columns.extent, block.input<T>(0), block.input<T>(1), block.output<T>(), repeated});
  };
  return joining_short_rows(function, sizeof(T));
}

}  // namespace tercel::cpu
