#pragma once

// Chooses and launches the kernels of product_tiles.cl and separable.cl.

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

bool can_run_tiles(const Device& device);
bool prefers_tiles(const Device& device);
bool has_matrix_units(const Device& device, DataType type);

ProgramName separable_program(const LayerLaunch& launch);

/// Whether the taps that may fall outside the input are few enough to have a bit each.
bool can_tile_window(const Sliding& window);

/// The weights are taken by channel.
void multiply_by_tiles(const LayerLaunch& launch);

/// Likewise, where the rows are the results of a 3 x 3 depthwise convolution, whose window the launch has.
void multiply_after_depthwise(const LayerLaunch& launch, const Operand& weights, const Operand& bias,
                              Function activation);

}  // namespace tercel::opencl
