#pragma once

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

/// Launches the register-blocked GEMM of product_blocks.cl, in the variant that these options pick.
void multiply_by_blocks(const LayerLaunch& launch, std::string_view options = {}, const Operand& zero_points = {});

}  // namespace tercel::opencl
