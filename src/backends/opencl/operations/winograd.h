#pragma once

#include "backends/opencl/operations/layer_launch.h"

namespace tercel::opencl {

inline constexpr std::string_view kWinogradMethod = "winograd4";

/// For a layer whose weights are packed once, and may grow fourfold.
bool is_winograd_faster(const Device& device, const ConvolutionDescriptor& convolution, const TensorInfo& x,
                        const TensorInfo& y);

/// Has Winograd's program built with a direct layer's, if other shapes may choose it.
void expect_winograd(const LayerLaunch& direct, const ConvolutionDescriptor& convolution);

void convolve_by_winograd(Recipe& recipe, const ConvolutionDescriptor& convolution);

}  // namespace tercel::opencl
