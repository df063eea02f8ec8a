#include "backends/cpu/kernels/convolution/integer_depthwise.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// A byte in the low bits of this float adds its value to it.
constexpr float kByteCarrier = 0x1p23F;

struct IntegerTiles {
  using Args = IntegerDepthwiseArgs;

  template <int Width, int Stride, int Pixels>
  [[gnu::flatten]] static void run(const Args& __restrict args) {
    const Bits carrier = to_bits(splat(kByteCarrier)) | args.flip;
    const Vec zero = splat(kByteCarrier + static_cast<float>(args.zero_point));
    const auto* weights = static_cast<const float*>(args.weights);

    for_each_integer_tile<Stride, Pixels>(args, [&](Ints(&sums)[Pixels], Segments<uint8_t> input, int64_t panel,
                                                    int64_t channel) {
      Vec products[Pixels] = {};
      accumulate<Width, Stride>(products, input, args.width, weights + panel * args.taps, [&](const uint8_t* pixel) {
        return from_bits(__builtin_bit_cast(Bits, widen(pixel + channel)) ^ carrier) - zero;
      });
      TERCEL_UNROLL
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        sums[pixel] = wrapping_add(sums[pixel], __builtin_convertvector(products[pixel], Ints));
      }
    });
  }
};

}  // namespace

IntegerDepthwiseKernel find_integer_depthwise(int64_t width, int64_t stride) {
  return find_depthwise_of<IntegerTiles>(width, stride);
}

}  // namespace tercel::cpu::TERCEL_SET
