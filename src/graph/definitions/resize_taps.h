#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tercel/sdk/descriptors/sampling.h"

namespace tercel {

/// A Resize along one axis: each output is a weighted sum of `taps` inputs. This is the operation's definition, so
/// that all backends sample the same places.
struct ResizeTaps {
  int64_t taps = 1;
  std::vector<int64_t> indices;  ///< [outputs, taps], each within the input.
  std::vector<double> weights;   ///< [outputs, taps]; all 1 for Nearest.
  std::vector<bool> outside;     ///< [outputs]: takes the extrapolation value. Only TfCropAndResize has such outputs.
};

/// Whether Resize does anything along an axis whose input has this extent.
bool is_resized(const ResizeDescriptor& resize, size_t axis, int64_t extent);

ResizeTaps resize_taps(const ResizeDescriptor& resize, size_t axis, int64_t extent);

/// At least the memory that `resize_taps` takes, which its caller must count before it asks.
size_t resize_taps_bytes(const ResizeDescriptor& resize, size_t axis, int64_t extent);

/// The weights of a Linear resize's taps as integers, of which each pair adds up to 2^bits.
std::vector<int32_t> integer_weights(const ResizeTaps& taps, int bits);

/// How many pixels an interpolation reaches to either side of a sample.
int64_t filter_radius(Interpolation interpolation);

/// The weight of a pixel that lies `distance` from a sample.
double filter_weight(Interpolation interpolation, double distance, double cubic_coefficient);

}  // namespace tercel
