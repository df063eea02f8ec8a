#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// One vector of channels, of `Pixels` neighbouring outputs. Each input is loaded once, and meets every tap over it.
template <int Width, int Stride, int Pixels, typename Lanes>
void accumulate(Vec (&sums)[Pixels], Segments input, const float* panel, int64_t channel, Lanes lanes) {
  for (int64_t segment = 0; segment < input.count; ++segment) {
    const float* const* pixels = row_of(input.pixels, segment);
    const float* weights = panel + input.parts[segment] * Width * kLanes;
    TERCEL_UNROLL
    for (int column = 0; column < (Pixels - 1) * Stride + Width; ++column) {
      const Vec x = load(pixels[column] + channel, lanes);
      TERCEL_UNROLL
      for (int tap = column % Stride; tap < Width; tap += Stride) {
        const int pixel = (column - tap) / Stride;
        if (pixel >= 0 && pixel < Pixels) {
          sums[pixel] = fma(x, load(weights + tap * kLanes), sums[pixel]);
        }
      }
    }
  }
}

template <int Width, int Stride, int Pixels>
[[gnu::flatten]] void tiles(const DepthwiseArgs& args) {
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
      accumulate<Width, Stride>(sums, input, args.weights + channel * args.taps, channel, lanes);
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

/// Uses tiles of one pixel less where that takes no more of them.
template <int Width, int Stride>
void depthwise(const DepthwiseArgs& args) {
  constexpr int kPixels = kTiles.depthwise_pixels;
  if ((args.pixels + kPixels - 1) / kPixels * (kPixels - 1) >= args.pixels) {
    tiles<Width, Stride, kPixels - 1>(args);
  } else {
    tiles<Width, Stride, kPixels>(args);
  }
}

}  // namespace

DepthwiseKernel find_depthwise(int64_t width, int64_t stride) {
  struct Form {
    int width;
    int stride;
    DepthwiseKernel kernel;
  };
  static constexpr Form kForms[] = {
      {1, 1, depthwise<1, 1>}, {3, 1, depthwise<3, 1>}, {3, 2, depthwise<3, 2>}, {5, 1, depthwise<5, 1>},
      {5, 2, depthwise<5, 2>}, {7, 1, depthwise<7, 1>}, {7, 2, depthwise<7, 2>},
  };
  for (const Form& form : kForms) {
    if (form.width == width && form.stride == stride) {
      return form.kernel;
    }
  }
  return nullptr;
}

}  // namespace tercel::cpu::TERCEL_SET
