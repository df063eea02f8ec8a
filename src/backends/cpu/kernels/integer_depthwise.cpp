#include "backends/cpu/kernels/depthwise_tiles.h"
#include "backends/cpu/kernels/integer_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// A byte in the low bits of this float adds its value to it.
constexpr float kByteCarrier = 0x1p23F;

struct IntegerTiles {
  using Args = IntegerDepthwiseArgs;

  template <int Width, int Stride, int Pixels>
  [[gnu::flatten]] static void run(const Args& __restrict args) {
    const IntegerEnding& ending = args.ending;
    const OutputRounder round(ending.range);
    const Bits carrier = to_bits(splat(kByteCarrier)) | args.flip;
    const Vec zero = splat(kByteCarrier + static_cast<float>(args.zero_point));

    for (int64_t first = 0; first < args.pixels; first += Pixels) {
      const Segments<uint8_t> input{args.input.count, from(args.input.pixels, 0, first * Stride), args.input.parts};
      const Rows<uint8_t> output{row_of(ending.output, first), ending.output.stride};

      for (int64_t panel = 0; panel < args.channels; panel += kLanes) {
        const int64_t channel = smaller(panel, args.channels - kLanes);
        Vec sums[Pixels] = {};
        accumulate<Width, Stride>(sums, input, args.width, args.weights + panel * args.taps, [&](const uint8_t* pixel) {
          return from_bits(__builtin_bit_cast(Bits, widen(pixel + channel)) ^ carrier) - zero;
        });

        const Ints offsets = load_ints(ending.offsets + channel);
        const auto for_each_output = [&](auto action) {
          uint8_t* row = output.data;
          hide(row);
          for_each_pixel(sums, args.pixels - first, [&](Vec sum) {
            action(row, wrapping_add(__builtin_convertvector(sum, Ints), offsets));
            row += output.stride;
          });
        };
        if (ending.multipliers == nullptr) {
          for_each_output([&](uint8_t* row, Ints sum) { store_ints(reinterpret_cast<int32_t*>(row) + channel, sum); });
        } else {
          const Vec multipliers = load(ending.multipliers + channel);
          for_each_output(
              [&](uint8_t* row, Ints sum) { store_ints(row + channel, round(to_floats(sum) * multipliers)); });
        }
      }
    }
  }
};

}  // namespace

IntegerDepthwiseKernel find_integer_depthwise(int64_t width, int64_t stride) {
  return find_depthwise_of<IntegerTiles>(width, stride);
}

}  // namespace tercel::cpu::TERCEL_SET
