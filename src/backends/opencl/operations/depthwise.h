#pragma once

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

/// For a launch that has its window.
void convolve_narrow_groups(LayerLaunch& launch, const WindowGeometry& geometry);

/// Has the program that a fused depthwise layer would need alone built too, since other shapes may not fuse it.
void expect_narrow_groups(const LayerLaunch& fused, const WindowGeometry& geometry);

}  // namespace tercel::opencl
