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
    const FloatEpilogue<Real>& epilogue = args.epilogue;
    const bool epilogue_in_registers = epilogue.activation.is_clamp && epilogue.residual.data == nullptr;
    const Vec low = splat(epilogue_in_registers ? epilogue.activation.alpha : -kInfinity);
    const Vec high = splat(epilogue_in_registers ? epilogue.activation.beta : kInfinity);

    for (int64_t first = 0; first < args.pixels; first += Pixels) {
      const Segments<Real> input{args.input.count, from(args.input.pixels, 0, first * Stride),
                                 args.input.weight_indices};
      const Rows<Real> output = from(epilogue.output, first, 0);

      for_each_vector(args.channels, [&](int64_t channel, auto lanes) {
        hide(channel);
        const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + channel, lanes) : Vec{};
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
    if (!epilogue_in_registers) {
      apply_epilogue(args.pixels, args.channels, epilogue.output, epilogue);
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
