#include "backends/cpu/kernels/depthwise_tiles.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct FloatTiles {
  using Args = DepthwiseArgs;

  template <int Width, int Stride, int Pixels>
  [[gnu::flatten]] static void run(const Args& args) {
    const Ending& ending = args.ending;
    const bool ends_in_registers = ending.activation.is_clamp && ending.residual.data == nullptr;
    const Vec low = splat(ends_in_registers ? ending.activation.alpha : -kInfinity);
    const Vec high = splat(ends_in_registers ? ending.activation.beta : kInfinity);

    for (int64_t first = 0; first < args.pixels; first += Pixels) {
      const int64_t count = smaller(args.pixels - first, Pixels);
      const Segments input{args.input.count, from(args.input.pixels, 0, first * Stride), args.input.parts};
      const Rows<float> output = from(ending.output, first, 0);

      for_each_vector(args.channels, [&](int64_t channel, auto lanes) {
        const Vec bias = ending.bias != nullptr ? load(ending.bias + channel, lanes) : Vec{};
        Vec sums[Pixels];
        TERCEL_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          sums[pixel] = bias;
        }
        accumulate<Width, Stride>(sums, input, args.weights + channel * args.taps,
                                  [&](const float* pixel) { return load(pixel + channel, lanes); });
        float* target = output.data + channel;
        TERCEL_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          if (pixel < count) {
            store(target, clamp(sums[pixel], low, high), lanes);
            target += output.stride;
          }
        }
      });

      if (!ends_in_registers) {
        finish(count, args.channels, output, {nullptr, from(ending.residual, first, 0), output, ending.activation});
      }
    }
  }
};

}  // namespace

DepthwiseKernel find_depthwise(int64_t width, int64_t stride) {
  return find_depthwise_of<FloatTiles>(width, stride);
}

}  // namespace tercel::cpu::TERCEL_SET
