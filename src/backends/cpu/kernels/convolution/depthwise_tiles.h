#pragma once

// What the float and the quantized depthwise kernels share.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

/// Stands for a width that is known only at run time.
constexpr int kAnyWidth = 0;

/// One vector of channels, of `Pixels` neighbouring outputs, and `Taps` neighbouring taps. Each input is loaded once,
/// by `read(column)`, and meets every tap over it in `add(sum, input, tap)`.
template <int Taps, int Stride, typename Sum, int Pixels, typename Read, typename Add>
void for_each_term(Sum (&sums)[Pixels], Read read, Add add) {
  TERCEL_UNROLL
  for (int column = 0; column < (Pixels - 1) * Stride + Taps; ++column) {
    const Sum x = read(column);
    TERCEL_UNROLL
    for (int tap = column % Stride; tap < Taps; tap += Stride) {
      const int pixel = (column - tap) / Stride;
      if (pixel >= 0 && pixel < Pixels) {
        sums[pixel] = add(sums[pixel], x, tap);
      }
    }
  }
}

template <int Taps, int Stride, int Pixels, typename T, typename Read>
void slide(Vec (&sums)[Pixels], const T* const* pixels, const Real* weights, Read read) {
  hide(pixels);
  hide(weights);
  for_each_term<Taps, Stride>(
      sums, [&](int column) { return read(hidden(pixels[column])); },
      [&](Vec sum, Vec x, int tap) { return add_product(sum, x, load(weights + tap * kLanes)); });
}

template <int Width, int Stride, int Pixels, typename T, typename Read>
void accumulate(Vec (&sums)[Pixels], Segments<T> input, int64_t width, const Real* panel, Read read) {
  for (int64_t segment = 0; segment < input.count; ++segment) {
    const T* const* pixels = row_of(input.pixels, segment);
    if constexpr (Width != kAnyWidth) {
      slide<Width, Stride>(sums, pixels, panel + input.weight_indices[segment] * Width * kLanes, read);
    } else {
      constexpr int kTaps = 4;
      const Real* weights = panel + input.weight_indices[segment] * width * kLanes;
      int64_t tap = 0;
      for (; tap + kTaps <= width; tap += kTaps) {
        slide<kTaps, Stride>(sums, pixels + tap, weights + tap * kLanes, read);
      }
      for (; tap < width; ++tap) {
        slide<1, Stride>(sums, pixels + tap, weights + tap * kLanes, read);
      }
    }
  }
}

/// Calls `action(sum)` for the first `count` sums.
template <typename Sum, int Pixels, typename Action>
void for_each_pixel(const Sum (&sums)[Pixels], int64_t count, Action action) {
  const auto visit = [&](auto exists) {
    TERCEL_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      if (exists(pixel)) {
        action(sums[pixel]);
      }
    }
  };
  if (count >= Pixels) [[likely]] {
    visit([](int) { return true; });
  } else {
    visit([&](int pixel) { return pixel < count; });
  }
}

/// Uses narrower tiles where that takes no more of them. Only the usual window is worth a third size, for narrow
/// images.
template <typename Tiling, int Width, int Stride>
void depthwise(const typename Tiling::Args& args) {
  constexpr int kPixels = kTiles.depthwise_pixels;
  const int64_t tiles = (args.pixels + kPixels - 1) / kPixels;
  if constexpr (constexpr int kFewPixels = 5; Width == 3 && Stride == 1) {
    if (tiles * kFewPixels >= args.pixels) {
      return Tiling::template run<Width, Stride, kFewPixels>(args);
    }
  }
  if (tiles * (kPixels - 1) >= args.pixels) {
    Tiling::template run<Width, Stride, kPixels - 1>(args);
  } else {
    Tiling::template run<Width, Stride, kPixels>(args);
  }
}

/// `Tiling::run<Width, Stride, Pixels>(Tiling::Args)` is the kernel for one size of tile. There are kernels for a
/// stride of 1 or 2, of which those for odd widths up to `Widest` are unrolled.
template <typename Tiling, int Widest = 7>
auto find_depthwise_of(int64_t width, int64_t stride) -> void (*)(const typename Tiling::Args&) {
  if (width == Widest && stride == 1) {
    return depthwise<Tiling, Widest, 1>;
  }
  if constexpr (Widest > 1) {
    return width == Widest && stride == 2 ? depthwise<Tiling, Widest, 2>
                                          : find_depthwise_of<Tiling, Widest - 2>(width, stride);
  } else {
    return width == 1 || stride > 2 ? nullptr
           : stride == 1            ? depthwise<Tiling, kAnyWidth, 1>
                                    : depthwise<Tiling, kAnyWidth, 2>;
  }
}

}  // namespace tercel::cpu::TERCEL_SET
