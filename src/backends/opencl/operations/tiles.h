#pragma once

// Chooses the tile and the split-K of a tiled GEMM (see kernels/tile_gemm.cl), and launches it.

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

ProgramName separable_program(const LayerLaunch& launch);

/// Whether the taps that may fall in the padding are few enough for the 31 bits of a padding mask.
bool can_tile_window(const SlidingWindow& window);

/// The weights must be packed as [N, K].
void multiply_by_tiles(const LayerLaunch& launch);

/// Likewise, where the rows are the results of a 3 x 3 depthwise convolution, whose window the launch has.
void multiply_after_depthwise(const LayerLaunch& launch, const Operand& weights, const Operand& bias,
                              Function activation);

}  // namespace tercel::opencl
