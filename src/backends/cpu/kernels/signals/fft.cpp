// A Stockham FFT, with one signal in each lane of a vector of doubles. workloads/sequences/fft.cpp has the overview.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using Doubles = VectorOf<double, kLanes / 2>;
using Floats = VectorOf<float, kLanes / 2>;

template <typename T>
struct Complex {
  Complex operator+(const Complex& other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator-(const Complex& other) const { return {real - other.real, imaginary - other.imaginary}; }

  /// By entry `index` of a table of complex doubles.
  Complex times(const double* table, int64_t index) const {
    const double cosine = table[2 * index];
    const double sine = table[2 * index + 1];
    return {real * cosine - imaginary * sine, real * sine + imaginary * cosine};
  }

  /// Exchanging the parts before and after a transform inverts it.
  Complex exchanged() const { return {imaginary, real}; }

  T real;
  T imaginary;
};

/// Splits each of `transforms` interleaved transforms into `radix` shorter ones.
template <typename T>
void split_transforms(const FftPasses& passes, int64_t transforms, int64_t radix, const Complex<T>* input,
                      Complex<T>* output) {
  const int64_t gap = passes.length / radix;  // Between the points that one butterfly reads.
  const double* roots = passes.roots;
  for (int64_t first = 0; first < gap; first += transforms) {
    const Complex<T>* x = input + first;
    Complex<T>* y = output + first * radix;
    for (int64_t transform = 0; transform < transforms; ++transform, ++x, ++y) {
      if (radix == 4) {
        const double quarter_turn = roots[2 * gap + 1];
        const Complex<T> even = x[0] + x[2 * gap];
        const Complex<T> odd = x[gap] + x[3 * gap];
        const Complex<T> even_rest = x[0] - x[2 * gap];
        const Complex<T> odd_rest = x[gap] - x[3 * gap];
        const Complex<T> turned{odd_rest.imaginary * -quarter_turn, odd_rest.real * quarter_turn};
        y[0] = even + odd;
        y[transforms] = (even_rest + turned).times(roots, first);
        y[2 * transforms] = (even - odd).times(roots, 2 * first);
        y[3 * transforms] = (even_rest - turned).times(roots, 3 * first);
        continue;
      }
      for (int64_t k = 0; k < radix; ++k) {
        Complex<T> sum{};
        for (int64_t term = 0, root = k * first; term < radix; ++term) {
          sum = sum + x[term * gap].times(roots, root);
          root += k * gap;
          root -= root >= passes.length ? passes.length : 0;
        }
        y[k * transforms] = sum;
      }
    }
  }
}

/// `scratch` has two buffers of points. Returns the one in which the transform of `points` ends.
template <typename T>
[[gnu::noinline]] Complex<T>* run_passes(const FftPasses& passes, Complex<T>* points, Complex<T>* scratch) {
  const int64_t* radix = passes.radices;
  for (int64_t transforms = 1; transforms < passes.length; transforms *= *radix++) {
    Complex<T>* other = points == scratch ? scratch + passes.length : scratch;
    split_transforms(passes, transforms, *radix, points, other);
    points = other;
  }
  return points;
}

template <typename To, typename From>
To converted(From x) {
  if constexpr (__is_same(From, float) || __is_same(From, double)) {
    return static_cast<To>(x);
  } else {
    return __builtin_convertvector(x, To);
  }
}

template <typename T, typename Narrow>
void transform(const FftArgs& args) {
  auto* floats = reinterpret_cast<Narrow*>(args.signals);
  auto* scratch = static_cast<Complex<T>*>(args.scratch);
  const auto chirped = [&](const Complex<T>& x, int64_t k) {
    return args.chirp != nullptr ? x.times(args.chirp, k) : x;
  };
  for (int64_t k = 0; k < args.passes.length; ++k) {
    scratch[k] =
        k < args.length ? chirped({converted<T>(floats[2 * k]), converted<T>(floats[2 * k + 1])}, k) : Complex<T>{};
  }
  Complex<T>* points = run_passes(args.passes, scratch, scratch);
  if (args.chirp != nullptr) {
    for (int64_t k = 0; k < args.passes.length; ++k) {
      points[k] = points[k].times(args.filter, k).exchanged();
    }
    points = run_passes(args.passes, points, scratch);
  }
  for (int64_t k = 0; k < args.length; ++k) {
    const Complex<T> point = args.chirp != nullptr ? chirped(points[k].exchanged(), k) : points[k];
    floats[2 * k] = converted<Narrow>(point.real * args.scale);
    floats[2 * k + 1] = converted<Narrow>(point.imaginary * args.scale);
  }
}

const double* transform_doubles(const FftPasses& passes, double* scratch) {
  auto* points = reinterpret_cast<Complex<double>*>(scratch);
  return reinterpret_cast<const double*>(run_passes(passes, points, points));
}

}  // namespace

constinit const FftKernels kFft{transform<Doubles, Floats>, transform<double, float>, transform_doubles};

}  // namespace tercel::cpu::TERCEL_SET
