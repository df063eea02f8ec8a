// A Stockham FFT, with one signal in each lane of a vector of doubles. workloads/sequences/fft.cpp has the overview.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using Doubles = VectorOf<double, kLanes / 2>;
using Floats = VectorOf<float, kLanes / 2>;

struct Points {
  Doubles real;
  Doubles imaginary;
};

/// Splits each of `transforms` interleaved transforms into `radix` shorter ones.
void split_transforms(const FftArgs& args, int64_t transforms, int64_t radix, const Points* input, Points* output) {
  const int64_t gap = args.length / radix;  // Between the points that one butterfly reads.
  for (int64_t first = 0; first < gap; first += transforms) {
    for (int64_t k = 0; k < radix; ++k) {
      for (int64_t transform = 0; transform < transforms; ++transform) {
        Points sum{};
        for (int64_t term = 0, root = k * first; term < radix; ++term) {
          const Points& point = input[first + transform + term * gap];
          const double cosine = args.roots[2 * root];
          const double sine = args.roots[2 * root + 1];
          sum.real += point.real * cosine - point.imaginary * sine;
          sum.imaginary += point.real * sine + point.imaginary * cosine;
          root += k * gap;
          root -= root >= args.length ? args.length : 0;
        }
        output[first * radix + k * transforms + transform] = sum;
      }
    }
  }
}

}  // namespace

[[gnu::flatten]] void fft(const FftArgs& args) {
  auto* floats = reinterpret_cast<Floats*>(args.signals);
  Points* points = static_cast<Points*>(args.scratch);
  Points* other = points + args.length;
  for (int64_t k = 0; k < args.length; ++k) {
    points[k] = {__builtin_convertvector(floats[2 * k], Doubles), __builtin_convertvector(floats[2 * k + 1], Doubles)};
  }
  const int64_t* radix = args.radices;
  for (int64_t transforms = 1; transforms < args.length; transforms *= *radix++) {
    split_transforms(args, transforms, *radix, points, other);
    Points* const done = other;
    other = points;
    points = done;
  }
  for (int64_t k = 0; k < args.length; ++k) {
    floats[2 * k] = __builtin_convertvector(points[k].real * args.scale, Floats);
    floats[2 * k + 1] = __builtin_convertvector(points[k].imaginary * args.scale, Floats);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
