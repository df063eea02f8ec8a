#include "backends/cpu/kernels/convolution/depthwise_tiles.h"
#include "backends/cpu/kernels/selections.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// A depthwise pass for each of a group's inputs, which is spread over the group's lanes.
template <int Width, int Stride, int Pixels, typename Lanes>
void accumulate_groups(Vec (&sums)[Pixels], Segments<Real> input, const DepthwiseArgs<Real>& args, int64_t channel,
                       Lanes lanes) {
  const Ints firsts = lane_numbers() & -static_cast<int32_t>(args.group_channels);
  for (int32_t member = 0; member < args.group_channels; ++member) {
    const Real* panel = args.weights + (channel * args.group_channels + int64_t{member} * kLanes) * args.taps;
    if (args.group_channels == kLanes) {
      accumulate<Width, Stride>(sums, input, args.width, panel,
                                [at = channel + member](const Real* pixel) { return splat(pixel[at]); });
    } else {
      accumulate<Width, Stride>(sums, input, args.width, panel, [&, places = firsts + member](const Real* pixel) {
        return permute(load(pixel + channel, lanes), places);
      });
    }
  }
}

template <bool Grouped>
struct RealTiles {
  using Args = DepthwiseArgs<Real>;

  template <int Width, int Stride, int Pixels>
  [[gnu::flatten]] static void run(const Args& __restrict args) {
    const Ending<Real>& ending = args.ending;
    const bool ends_in_registers = ending.activation.is_clamp && ending.residual.data == nullptr;
    const Vec low = splat(ends_in_registers ? ending.activation.alpha : -kInfinity);
    const Vec high = splat(ends_in_registers ? ending.activation.beta : kInfinity);

    for (int64_t first = 0; first < args.pixels; first += Pixels) {
      const Segments<Real> input{args.input.count, from(args.input.pixels, 0, first * Stride), args.input.parts};
      const Rows<Real> output = from(ending.output, first, 0);

      for_each_vector(args.channels, [&](int64_t channel, auto lanes) {
        hide(channel);
        const Vec bias = ending.bias != nullptr ? load(ending.bias + channel, lanes) : Vec{};
        Vec sums[Pixels];
        TERCEL_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          sums[pixel] = bias;
        }
        if constexpr (Grouped) {
          accumulate_groups<Width, Stride>(sums, input, args, channel, lanes);
        } else {
          accumulate<Width, Stride>(sums, input, args.width, args.weights + channel * args.taps,
                                    [&](const Real* pixel) { return load(pixel + channel, lanes); });
        }
        Real* target = output.data + channel;
        hide(target);
        for_each_pixel(sums, args.pixels - first, [&](Vec sum) {
          store(target, clamp(sum, low, high), lanes);
          target += output.stride;
        });
      });
    }
    if (!ends_in_registers) {
      finish(args.pixels, args.channels, ending.output, ending);
    }
  }
};

}  // namespace

DepthwiseKernel<Real> find_depthwise(int64_t width, int64_t stride) {
  return find_depthwise_of<RealTiles<false>>(width, stride);
}

#ifndef TERCEL_HALVES
DepthwiseKernel<float> find_narrow_groups(int64_t width, int64_t stride) {
  return find_depthwise_of<RealTiles<true>, 3>(width, stride);
}
#endif

}  // namespace tercel::cpu::TERCEL_SET
