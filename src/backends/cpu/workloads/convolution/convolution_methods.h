#pragma once

// The ways to run a convolution. Each is offered only where it is valid.

#include <algorithm>

#include "backends/cpu/workloads/offers.h"
#include "graph/definitions/window.h"

namespace tercel::cpu {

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

/// The layer as one matrix product, of any type. Only Pointwise does not read through windows.
Offer offer_as_product(const Request& request, Method method, const ConvolutionDescriptor& convolution,
                       const WindowGeometry& geometry);

Offer offer_depthwise(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);
Offer offer_multiplied_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                                 const WindowGeometry& geometry);

/// For floats with one channel, and a stride of 1 along the width.
Offer offer_filter(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);

/// Vectors along the width, for few output channels.
bool fits_planar(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);
bool planar_pays(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);
Offer offer_planar(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry);

/// For a depth-first chain, which asks for at most so many lines at a time.
Offer offer_planar_lines(const Request& request, const ConvolutionDescriptor& convolution,
                         const WindowGeometry& geometry, int64_t most_lines);

/// For floats, one group, and an input that is not empty.
Offer offer_overlap_add(const Request& request, const TransposeConvolutionDescriptor& convolution,
                        const WindowGeometry& geometry);

/// For tiles of `size` x `size` outputs: 2 or 4.
bool fits_winograd(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry,
                   int64_t size);
Offer offer_winograd(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry,
                     int64_t size);

/// The size of tile that should be fastest, or 0 if a direct method should.
int64_t best_winograd_size(const Request& request, const ConvolutionDescriptor& convolution,
                           const WindowGeometry& geometry);

/// Whether whole groups fill a vector of floats, and each has as many outputs as inputs. `offer_depthwise` takes these.
bool has_narrow_groups(const Request& request, const WindowGeometry& geometry, int64_t groups);

/// Whether the quantized depthwise kernels take a layer that `is_depthwise`.
bool fits_integer_depthwise(const Request& request, const WindowGeometry& geometry);
Offer offer_integer_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                              const WindowGeometry& geometry);
Offer offer_integer_depthwise(const Request& request, const DynamicConvolutionDescriptor& convolution,
                              const WindowGeometry& geometry);

/// The same, for 16-bit inputs.
bool fits_wide_depthwise(const Request& request, const WindowGeometry& geometry);
Offer offer_wide_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                           const WindowGeometry& geometry);

}  // namespace tercel::cpu
