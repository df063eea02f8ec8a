#pragma once

// What the two kinds of quantized depthwise kernel share.

#include "backends/cpu/kernels/convolution/depthwise_tiles.h"
#include "backends/cpu/kernels/integer_math.h"

namespace tercel::cpu::TERCEL_SET {

/// Covers the output with tiles of `Pixels` by one vector. `sum(sums, input, panel, channel)` adds each one's products
/// to its offsets.
template <int Stride, int Pixels, typename Sum>
void for_each_integer_tile(const IntegerDepthwiseArgs& args, Sum sum) {
  const IntegerEpilogue& epilogue = args.epilogue;
  const OutputRounder round(epilogue.range);
  for (int64_t first = 0; first < args.pixels; first += Pixels) {
    const Segments<uint8_t> input{args.input.count, from(args.input.pixels, 0, first * Stride),
                                  args.input.weight_indices};
    const Rows<uint8_t> output{row_of(epilogue.output, first), epilogue.output.stride};

    for (int64_t panel = 0; panel < args.channels; panel += kLanes) {
      int64_t channel = smaller(panel, args.channels - kLanes);
      hide(channel);
      Ints sums[Pixels];
      TERCEL_UNROLL
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        sums[pixel] = load_ints(epilogue.offsets + channel);
      }
      sum(sums, input, panel, channel);

      const auto for_each_output = [&](auto action) {
        uint8_t* row = hidden(output.data);
        for_each_pixel(sums, args.pixels - first, [&](Ints total) {
          action(row, total);
          row += output.stride;
        });
      };
      if (epilogue.multipliers == nullptr) {
        for_each_output(
            [&](uint8_t* row, Ints total) { store_ints(reinterpret_cast<int32_t*>(row) + channel, total); });
      } else if (epilogue.bias != nullptr) {
        const Vec multipliers = load(epilogue.multipliers + channel);
        const Vec bias = load(epilogue.bias + channel);
        for_each_output([&](uint8_t* row, Ints total) {
          store(reinterpret_cast<float*>(row) + channel, to_floats(total) * multipliers + bias);
        });
      } else {
        const Vec multipliers = load(epilogue.multipliers + channel);
        for_each_output(
            [&](uint8_t* row, Ints total) { store_ints(row + channel, round(to_floats(total) * multipliers)); });
      }
    }
  }
}

}  // namespace tercel::cpu::TERCEL_SET
