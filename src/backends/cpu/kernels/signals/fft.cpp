// One pass of a Stockham FFT, with one signal in each lane. workloads/sequences/fft.cpp has the overview.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

[[gnu::flatten]] void fft_pass(const FftPassArgs& args) {
  const auto [length, radix, transforms, roots, input, output] = args;
  constexpr int64_t kPoint = 2 * kLanes;
  const int64_t gap = length / radix;  // Between the points that one butterfly reads.
  for (int64_t first = 0; first < gap; first += transforms) {
    for (int64_t k = 0; k < radix; ++k) {
      for (int64_t transform = 0; transform < transforms; ++transform) {
        const float* point = input + (first + transform) * kPoint;
        int64_t root = k * first;
        // The four products have sums of their own, so that none waits for another.
        Vec real_real{}, imaginary_imaginary{}, real_imaginary{}, imaginary_real{};
        for (int64_t term = 0; term < radix; ++term, point += gap * kPoint) {
          const Vec cosine = splat(roots[2 * root]);
          const Vec sine = splat(roots[2 * root + 1]);
          real_real = fma(load(point), cosine, real_real);
          real_imaginary = fma(load(point), sine, real_imaginary);
          imaginary_real = fma(load(point + kLanes), cosine, imaginary_real);
          imaginary_imaginary = fma(load(point + kLanes), sine, imaginary_imaginary);
          root += k * gap;
          root -= root >= length ? length : 0;
        }
        float* sum = output + (first * radix + k * transforms + transform) * kPoint;
        store(sum, real_real - imaginary_imaginary);
        store(sum + kLanes, real_imaginary + imaginary_real);
      }
    }
  }
}

}  // namespace tercel::cpu::TERCEL_SET
