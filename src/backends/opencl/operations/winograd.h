#pragma once

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

/// For a layer whose weights are packed once, and may grow fivefold.
bool is_winograd_faster(const Device& device, const ConvolutionDescriptor& convolution, const TensorInfo& x,
                        const TensorInfo& y);

/// Builds Winograd's program along with a direct layer's, if another shape may choose it.
void prebuild_winograd(const LayerLaunch& direct, const ConvolutionDescriptor& convolution);

void convolve_by_winograd(LaunchPlan& plan, const ConvolutionDescriptor& convolution);

}  // namespace tercel::opencl
