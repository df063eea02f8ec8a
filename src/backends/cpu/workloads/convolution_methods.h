#pragma once

// The ways to run a convolution. Each is offered only where it is valid.

#include <string_view>

#include "backends/cpu/workloads/offers.h"
#include "graph/window.h"

namespace tercel::cpu {

constexpr std::string_view kPointwise = "pointwise";
constexpr std::string_view kIndirectGemm = "indirect_gemm";
constexpr std::string_view kDepthwise = "depthwise";

/// Whether each output pixel reads only the input pixel in the same place.
inline bool is_pointwise(const WindowGeometry& geometry) {
  return std::all_of(geometry.axes.begin(), geometry.axes.end(), [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  });
}

/// The same layer, with a pointwise one's pixels as one line, so that short lines leave no tiles half empty.
inline WindowGeometry with_longest_lines(WindowGeometry geometry) {
  if (is_pointwise(geometry)) {
    geometry.input = geometry.output = {1, 1, geometry.batch * geometry.output_pixels()};
    geometry.batch = 1;
  }
  return geometry;
}

inline bool is_depthwise(const WindowGeometry& geometry, int64_t groups) {
  return groups == geometry.input_channels && groups == geometry.output_channels;
}

Offer offer_pointwise(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);
Offer offer_indirect(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);
Offer offer_depthwise(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);

/// Whether the quantized depthwise kernels take a layer that `is_depthwise`.
bool fits_integer_depthwise(const Request& request, const WindowGeometry& geometry);

}  // namespace tercel::cpu
