// The kernel of workloads/convolution/planar_convolution.cpp: a tile is a few output channels by a few vectors of
// positions. It is a matrix product with the roles exchanged, since the weights are broadcast.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/products/product_tile.h"
#include "backends/cpu/kernels/selections.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

template <int Channels>
[[gnu::flatten, gnu::noinline]] void planar_tiles(const PlanarArgs& args, int64_t first_channel) {
  constexpr int kVectors = kTiles.gemm_vectors;
  const float* filters[Channels];
  TERCEL_UNROLL
  for (int channel = 0; channel < Channels; ++channel) {
    filters[channel] = args.weights + (first_channel + channel) * args.depth;
  }
  for (int64_t position = 0; position < args.positions; position += kPanelWidth) {
    Vec sums[Channels][kVectors];
    for_each_sum(sums, [&](Vec& sum, int channel, int) {
      sum = args.bias != nullptr ? splat(args.bias[first_channel + channel]) : Vec{};
    });
    const float* planes = args.planes + position;
    for (int64_t k = 0; k < args.depth; ++k) {
      hide(k);
      const float* run = planes + args.offsets[k];
      Vec inputs[kVectors];
      TERCEL_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        inputs[vector] = load(run + vector * kLanes);
      }
      for_each_sum(sums, [&](Vec& sum, int channel, int vector) {
        sum = add_product(sum, splat(filters[channel][k]), inputs[vector]);
      });
    }
    const Rows<float> output = from(args.output, first_channel, position);
    for_each_sum(sums, [&, low = splat(args.low), high = splat(args.high)](Vec& sum, int channel, int vector) {
      store(row_of(output, channel) + vector * kLanes, clamp(sum, low, high));
    });
  }
}

template <int Channels = kTiles.gemm_rows>
void run_planar_tiles(const PlanarArgs& args, int64_t first_channel, int64_t channels) {
  if constexpr (Channels > 1) {
    if (channels < Channels) {
      return run_planar_tiles<Channels - 1>(args, first_channel, channels);
    }
  }
  planar_tiles<Channels>(args, first_channel);
}

}  // namespace

void convolve_planes(const PlanarArgs& args) {
  int64_t first = 0;
  for (int64_t tiles = (args.channels + kTiles.gemm_rows - 1) / kTiles.gemm_rows; tiles > 0; --tiles) {
    const int64_t channels = (args.channels - first) / tiles;
    run_planar_tiles(args, first, channels);
    first += channels;
  }
}

}  // namespace tercel::cpu::TERCEL_SET
