#pragma once

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

/// A depthwise convolution, or a grouped one with few outputs in each group. The launch has had `set_window`.
void convolve_narrow_groups(LayerLaunch& launch, const WindowGeometry& geometry);

/// A depthwise layer that is fused for this shape may not be for another, so this builds its own program too.
void prebuild_depthwise(const LayerLaunch& fused, const WindowGeometry& geometry);

}  // namespace tercel::opencl
