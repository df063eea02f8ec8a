// Winograd's input transform (B^T d B, `to_points`) and output transform (A^T m A, `from_points`), on one vector of
// channels at a time. winograd.h describes the method.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"
#include "backends/cpu/kernels/products/residual_denormals.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using Shorts = VectorOf<int16_t, 2 * kLanes>;

template <typename V, int Count>
struct Line {
  V at[Count];
};

/// factor * x + y
Vec scale_add(float factor, Vec x, Vec y) {
  return fma(splat(factor), x, y);
}

Shorts scale_add(int factor, Shorts x, Shorts y) {
  return static_cast<int16_t>(factor) * x + y;
}

Bits scale_add(int factor, Bits x, Bits y) {
  return static_cast<uint32_t>(factor) * x + y;
}

template <auto Points, typename V>
Line<V, 4> to_points(const Line<V, 4>& line) {
  const auto& d = line.at;
  return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
}

template <auto Points, typename V>
Line<V, 6> to_points(const Line<V, 6>& line) {
  const auto& d = line.at;
  constexpr auto kA = Points.near;
  constexpr auto kB = Points.far;
  const V even_a = scale_add(-kB * kB, d[2], d[4]);
  const V odd_a = scale_add(-kB * kB, d[1], d[3]);
  const V even_b = scale_add(-kA * kA, d[2], d[4]);
  const V odd_b = scale_add(-kA * kA, d[1], d[3]);
  const auto end = [&](V low, V middle, V high) {
    return scale_add(kA * kA * kB * kB, low, scale_add(-kA * kA - kB * kB, middle, high));
  };
  return {end(d[0], d[2], d[4]),        scale_add(kA, odd_a, even_a),  scale_add(-kA, odd_a, even_a),
          scale_add(kB, odd_b, even_b), scale_add(-kB, odd_b, even_b), end(d[1], d[3], d[5])};
}

template <auto Points, typename V>
Line<V, 2> from_points(const Line<V, 4>& line) {
  const auto& m = line.at;
  return {m[0] + (m[1] + m[2]), (m[1] - m[2]) + m[3]};
}

template <auto Points, typename V>
Line<V, 4> from_points(const Line<V, 6>& line) {
  const auto& m = line.at;
  constexpr auto kA = Points.near;
  constexpr auto kB = Points.far;
  const V even_a = m[1] + m[2];
  const V odd_a = m[1] - m[2];
  const V even_b = m[3] + m[4];
  const V odd_b = m[3] - m[4];
  return {m[0] + (even_a + even_b), scale_add(kB, odd_b, odd_a * kA), scale_add(kB * kB, even_b, even_a * (kA * kA)),
          scale_add(kB * kB * kB, odd_b, scale_add(kA * kA * kA, odd_a, m[5]))};
}

/// Applies `transform` down the columns of a square of `read(y, x)` and then along its rows, and calls `write(y, x,
/// v)`.
template <int From, int To, typename Read, typename Transform, typename Write>
[[gnu::always_inline]] inline void transform_square(Read read, Transform transform, Write write) {
  using V = decltype(read(0, 0));
  Line<V, From> rows[To];
  TERCEL_UNROLL
  for (int x = 0; x < From; ++x) {
    Line<V, From> column;
    TERCEL_UNROLL
    for (int y = 0; y < From; ++y) {
      column.at[y] = read(y, x);
    }
    const Line<V, To> transformed = transform(column);
    TERCEL_UNROLL
    for (int y = 0; y < To; ++y) {
      rows[y].at[x] = transformed.at[y];
    }
  }
  // Not unrolled: the rows are in memory anyway, and so the addresses of one row fit the registers.
  for (int y = 0; y < To; ++y) {
    const Line<V, To> transformed = transform(rows[y]);
    TERCEL_UNROLL
    for (int x = 0; x < To; ++x) {
      write(y, x, transformed.at[x]);
    }
  }
}

/// `read(pixel)` gives the vector that goes to `lane` of the tile's rows.
template <int Size, auto Points, typename Args, typename Read>
[[gnu::always_inline]] inline void input_tile(const Args& args, int64_t tile, int64_t lane, Read read) {
  auto* const target = args.planes.data + tile * args.planes.tile_stride + lane;
  const int64_t stride = args.planes.plane_stride;
  const auto pixels = from(args.pixels, 0, tile * Size);
  transform_square<Size + 2, Size + 2>([&](int y, int x) { return read(hidden(row_of(pixels, y)[x])); },
                                       [](const auto& line) { return to_points<Points>(line); },
                                       [&](int y, int x, auto value) {
                                         *reinterpret_cast<decltype(value)*>(target + (y * (Size + 2) + x) * stride) =
                                             value;
                                       });
}

/// Calls `write(pixel, sum)` for those of a tile's outputs that exist.
template <int Size, typename V, typename Args, typename Transform, typename Write>
[[gnu::always_inline]] inline void output_tile(const Args& args, int64_t tile, int64_t column, Transform transform,
                                               Write write) {
  const auto* const source = args.planes.data + tile * args.planes.tile_stride + column;
  const int64_t stride = args.planes.plane_stride;
  const int64_t width = args.pixels - tile * Size;
  transform_square<Size + 2, Size>(
      [&](int y, int x) { return *reinterpret_cast<const V*>(source + (y * (Size + 2) + x) * stride); }, transform,
      [&](int y, int x, V sum) {
        if (y < args.lines && x < width) {
          write(y * args.line_pixels + tile * Size + x, sum);
        }
      });
}

template <int Size>
[[gnu::flatten]] void input(const WinogradInputArgs<float, float>& __restrict args) {
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    for_each_vector(args.channels, [&](int64_t channel, auto lanes) {
      input_tile<Size, kFloatPoints>(args, tile, channel,
                                     [&](const float* pixel) { return load(pixel + channel, lanes); });
    });
  }
}

/// The weights leave out the factor of the point 0, so that the planes at the corners are the corner taps themselves.
template <int Count>
auto from_float_points(Line<Vec, Count> line) {
  constexpr float kNearTimesFar = kFloatPoints.near * kFloatPoints.far;
  line.at[0] = Count == 4 ? -line.at[0] : line.at[0] * (1 / (kNearTimesFar * kNearTimesFar));
  return from_points<kFloatPoints>(line);
}

/// One tile's outputs, before their epilogue.
template <int Size>
class TileSums {
 public:
  TileSums(const WinogradOutputArgs<float, FloatEpilogue<float>>& args, int64_t tile)
      : lines_(args.lines), width_(smaller(args.pixels - tile * Size, Size)), columns_(args.columns) {
    const int64_t stride = args.planes.plane_stride;
    Vec total{};
    for (int64_t vector = 0; vector * kLanes < columns_; ++vector) {
      Vec magnitudes[2] = {};  // Two, so that the additions do not wait for each other.
      const float* source = args.planes.data + tile * args.planes.tile_stride + vector * kLanes;
      transform_square<Size + 2, Size>(
          [&](int y, int x) {
            const Vec point = load(source + (y * (Size + 2) + x) * stride);
            magnitudes[y % 2] += abs(point);
            return point;
          },
          [](const auto& line) { return from_float_points(line); },
          [&](int y, int x, Vec sum) { sums_[y][x][vector] = sum; });
      total += magnitudes[0] + magnitudes[1];
      noise_[vector] = (magnitudes[0] + magnitudes[1]) * (kNoiseShare / ((Size + 2) * (Size + 2)));
    }
    planes_magnitude_ = across_lanes(total, [](Vec a, Vec b) { return a + b; })[0];
  }

  /// Tests for catastrophic cancellation. The tile fails if a pixel's outputs are, in every lane, more than
  /// kMostCancellation times smaller than the mean Winograd-domain value; or if any one output is below its channel's
  /// rounding noise, as happens where zero weights meet a huge input.
  bool is_accurate() const {
    // Ordinary tiles are about as large as their planes, and have relative errors near 1e-6. This allows 3e-5.
    constexpr float kMostCancellation = 32;
    constexpr float kLargestSafeMagnitude = 1e37F;  // The transform multiplies by 11.4 at most.
    const int64_t vectors = (columns_ + kLanes - 1) / kLanes;
    const float lanes = static_cast<float>(columns_) / static_cast<float>(vectors);
    const float least = planes_magnitude_ / ((Size + 2) * (Size + 2) * kMostCancellation * lanes);
    Ints large_pixels{};  // A bit for each.
    Ints is_lost{};
    int pixels = 0;
    for_each_pixel([&](int64_t, int64_t, const Vec* sums) {
      Vec magnitude{};
      for (int64_t vector = 0; vector < vectors; ++vector) {
        magnitude += abs(sums[vector]);
        is_lost |= abs(sums[vector]) < noise_[vector];
      }
      large_pixels = (large_pixels << 1) - (magnitude >= least);
      ++pixels;
    });
    return planes_magnitude_ < kLargestSafeMagnitude &&
           across_lanes(large_pixels | is_lost, [](Ints a, Ints b) { return a | b; })[0] == (1 << pixels) - 1;
  }

  /// Calls `visit(y, x, sums)` for the pixels that exist.
  template <typename Visit>
  void for_each_pixel(Visit visit) const {
    for (int64_t y = 0; y < lines_; ++y) {
      for (int64_t x = 0; x < width_; ++x) {
        visit(y, x, sums_[y][x]);
      }
    }
  }

 private:
  // Rounding stays below this share of a channel's planes. One ordinary tile in some hundreds has an output as small.
  static constexpr float kNoiseShare = 0x1p-18F;

  Vec noise_[kMostWinogradColumns / kLanes];
  Vec sums_[Size][Size][kMostWinogradColumns / kLanes];
  int64_t lines_;
  int64_t width_;
  int64_t columns_;
  float planes_magnitude_;
};

template <int Size>
[[gnu::flatten]] void output(const WinogradOutputArgs<float, FloatEpilogue<float>>& __restrict args) {
  const FloatEpilogue<float>& epilogue = args.epilogue;
  const bool epilogue_in_registers = epilogue.activation.is_clamp && !epilogue.activation.before_residual;
  const Rows<const float> residual = epilogue_in_registers ? epilogue.residual : Rows<const float>{};
  const Vec low = splat(epilogue_in_registers ? epilogue.activation.alpha : -kInfinity);
  const Vec high = splat(epilogue_in_registers ? epilogue.activation.beta : kInfinity);
  for (int64_t tile = 0; tile * Size < args.pixels; ++tile) {
    const TileSums<Size> tile_sums(args, tile);
    const auto test_residual = [&](auto test) {
      tile_sums.for_each_pixel([&](int64_t y, int64_t x, const Vec*) {
        const float* terms = row_of(residual, y * args.line_pixels + tile * Size + x);
        for_each_vector(args.columns, [&](int64_t column, auto lanes) { test(load(terms + column, lanes)); });
      });
    };
    args.is_inexact[tile] = !tile_sums.is_accurate() || (residual.data != nullptr && has_denormals(test_residual));
    if (args.is_inexact[tile]) {
      continue;
    }
    for_each_vector(args.columns, [&](int64_t column, auto lanes) {
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + column, lanes) : Vec{};
      tile_sums.for_each_pixel([&](int64_t y, int64_t x, const Vec* sums) {
        const int64_t pixel = y * args.line_pixels + tile * Size + x;
        Vec sum = sums[column / kLanes] + bias;
        sum = residual.data != nullptr ? sum + load(row_of(residual, pixel) + column, lanes) : sum;
        store(row_of(epilogue.output, pixel) + column, clamp(sum, low, high), lanes);
      });
    });
  }
  for (int64_t line = 0; !epilogue_in_registers && line < args.lines; ++line) {
    const Rows<float> sums = from(epilogue.output, line * args.line_pixels, 0);
    apply_epilogue(args.pixels, args.columns, sums,
                   {nullptr, from(epilogue.residual, line * args.line_pixels, 0), sums, epilogue.activation});
  }
}

/// The transform makes a byte at most 100 times larger, which fits int16.
template <int Size>
[[gnu::flatten]] void integer_input(const WinogradInputArgs<uint8_t, int32_t>& __restrict args) {
  using Bytes = VectorOf<int8_t, 2 * kLanes>;
  const Bytes flip = Bytes{} + static_cast<int8_t>(args.flip);
  const int64_t whole = args.channels / int64_t{sizeof(Bytes)} * int64_t{sizeof(Bytes)};
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const auto transform = [&](int64_t channel, auto copy) {
      input_tile<Size, kIntegerPoints>(args, tile, channel / 2, [&](const uint8_t* pixel) {
        Bytes bytes{};
        copy(&bytes, pixel + channel);
        return __builtin_convertvector(bytes ^ flip, Shorts);
      });
    };
    for (int64_t channel = 0; channel < whole; channel += sizeof(Bytes)) {
      transform(channel, [](Bytes* to, const uint8_t* first) { __builtin_memcpy(to, first, sizeof(Bytes)); });
    }
    if (const int rest = static_cast<int>(args.channels - whole); rest > 0) {
      transform(
          whole, [&](Bytes * to, const uint8_t* first)
                     __attribute__((noinline)) { copy_few<kLanes>(to, first, rest); });
    }
  }
}

/// Gives twice the outputs.
Line<Bits, 2> from_integer_points(const Line<Bits, 4>& m) {
  return from_points<kIntegerPoints>(Line<Bits, 4>{m.at[0] * -2U, m.at[1], m.at[2], m.at[3] * 2U});
}

/// Gives 24 times the outputs.
Line<Bits, 4> from_integer_points(const Line<Bits, 6>& m) {
  return from_points<kIntegerPoints>(
      Line<Bits, 6>{m.at[0] * 6U, m.at[1] * -4U, m.at[2] * -4U, m.at[3], m.at[4], m.at[5] * 24U});
}

template <int Size>
[[gnu::flatten]] void integer_output(const WinogradOutputArgs<int32_t, IntegerEpilogue>& __restrict args) {
  constexpr uint32_t kInverseOfNine = 0x38e38e39;  // Modulo 2^32; 576 is 9 times 64.
  const IntegerEpilogue& epilogue = args.epilogue;
  const OutputRounder round(epilogue.range);
  for (int64_t tile = 0; tile * Size < args.pixels; ++tile) {
    for_each_vector(args.columns, [&](int64_t column, auto lanes) {
      const Ints offsets = load_ints(epilogue.offsets + column);
      const Vec multipliers = load(epilogue.multipliers + column);
      output_tile<Size, Bits>(
          args, tile, column, [](const auto& line) { return from_integer_points(line); },
          [&](int64_t pixel, Bits scaled) {
            const Ints sum = Size == 2 ? __builtin_bit_cast(Ints, scaled) >> 2
                                       : __builtin_bit_cast(Ints, scaled * kInverseOfNine) >> 6;
            store_ints(row_of(epilogue.output, pixel) + column,
                       round(to_floats(wrapping_add(sum, offsets)) * multipliers), lanes);
          });
    });
  }
}

}  // namespace

constinit const WinogradKernels kWinograd[2]{{input<2>, output<2>, integer_input<2>, integer_output<2>},
                                             {input<4>, output<4>, integer_input<4>, integer_output<4>}};

}  // namespace tercel::cpu::TERCEL_SET
