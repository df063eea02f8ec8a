// Weighted sums of input pixels: the inner loop of Resize, GridSample and RoiAlign. Each term is a "tap", with an
// offset into the input and a weight. Linear interpolation along one axis has two.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// With `KnownTaps` other than 0, the loop over taps unrolls.
template <int KnownTaps>
[[gnu::flatten]] void blend_rows(const BlendArgs& args) {
  const int64_t taps = KnownTaps != 0 ? KnownTaps : args.taps;
  for (int64_t row = 0; row < args.rows; ++row) {
    const int64_t* offsets = args.offsets + row * taps;
    const float* weights = args.weights + row * taps;
    float* output = row_of(args.output, row);
    if (args.columns == 1) {
      float sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        sum += args.input[offsets[tap]] * weights[tap];
      }
      *output = sum;
      continue;
    }
    for_each_vector(args.columns, [&](int64_t column, auto lanes) {
      Vec sum = load(args.input + offsets[0] + column, lanes) * weights[0];
      for (int64_t tap = 1; tap < taps; ++tap) {
        sum = fma(load(args.input + offsets[tap] + column, lanes), splat(weights[tap]), sum);
      }
      store(output + column, sum, lanes);
    });
  }
}

}  // namespace

void blend(const BlendArgs& args) {
  if (args.taps == 2) {
    blend_rows<2>(args);
  } else {
    blend_rows<0>(args);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
