#pragma once

#include "backends/opencl/recipe.h"

namespace tercel::opencl {

inline constexpr std::string_view kWinogradMethod = "winograd4";

/// For a layer whose weights are packed once, and may grow fourfold.
bool is_winograd_faster(const Device& device, const ConvolutionDescriptor& convolution, const TensorInfo& x,
                        const TensorInfo& y);

void convolve_by_winograd(Recipe& recipe, const ConvolutionDescriptor& convolution);

}  // namespace tercel::opencl
