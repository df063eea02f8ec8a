#pragma once

// The definition of Resize, which all backends share so that they sample the same positions.
//
// Resize is separable, so it is described one axis at a time. The coordinate mode maps each output index to a position
// in the input. The interpolation filter, centred there, then gives a few input indices and their weights: the "taps".
// Indices beyond the edge are clamped, and the weights are normalised to add up to 1.
//
// For example, doubling a length with half-pixel coordinates puts output 1 at (1 + 0.5) / 2 - 0.5 = 0.25. Linear
// interpolation then has two taps: input 0 with the weight 0.75, and input 1 with 0.25.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// The table for one axis: each output is a weighted sum of `taps` inputs.
struct ResizeTaps {
  int64_t taps = 1;
  std::vector<int64_t> indices;  ///< [outputs, taps], each within the input.
  std::vector<double> weights;   ///< [outputs, taps]; all 1 for Nearest.
  std::vector<bool> outside;     ///< [outputs]: takes the extrapolation value. Only TfCropAndResize has such outputs.
};

/// Whether Resize does anything along an axis whose input has this extent.
bool is_resized(const ResizeDescriptor& resize, size_t axis, int64_t extent);

ResizeTaps resize_taps(const ResizeDescriptor& resize, size_t axis, int64_t extent);

/// An upper estimate of the memory that `resize_taps` takes. Charge it to the memory limit before calling that.
size_t resize_taps_bytes(const ResizeDescriptor& resize, size_t axis, int64_t extent);

/// The weights of a Linear resize's taps as integers, of which each pair adds up to 2^bits.
std::vector<int32_t> integer_weights(const ResizeTaps& taps, int bits);

/// How many pixels an interpolation reaches to either side of a sample.
int64_t filter_radius(Interpolation interpolation);

/// The weight of a pixel that lies `distance` from a sample.
double filter_weight(Interpolation interpolation, double distance, double cubic_coefficient);

}  // namespace tercel
