// The epilogue and the table of kernels of a set that computes in float16.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

// Activations have only float32 kernels, so the sums are widened into a buffer, activated there, and narrowed into the
// output. `sums` is not written.
void apply_epilogue(int64_t rows, int64_t columns, Rows<Real> sums, const FloatEpilogue<Real>& epilogue) {
  constexpr int64_t kBufferFloats = 1024;
  alignas(64) float buffer[kBufferFloats];
  const Activation& activation = epilogue.activation;

  for (int64_t column = 0; column < columns; column += kBufferFloats) {
    const int64_t count = smaller(columns - column, kBufferFloats);
    const int64_t width = (count + kLanes - 1) / kLanes * kLanes;
    for (int64_t first = 0; first < rows; first += kBufferFloats / width) {
      const int64_t height = smaller(rows - first, kBufferFloats / width);
      const auto for_each_place = [&](auto action) {
        for (int64_t row = first; row < first + height; ++row) {
          float* floats = buffer + (row - first) * width;
          for_each_vector(count, [&](int64_t at, auto lanes) { action(floats + at, row, column + at, lanes); });
        }
      };
      const auto with_residual = [&](bool now, Vec x, int64_t row, int64_t at, auto lanes) {
        return now && epilogue.residual.data != nullptr ? x + load(row_of(epilogue.residual, row) + at, lanes) : x;
      };

      for_each_place([&](float* floats, int64_t row, int64_t at, auto lanes) {
        to_floats(floats,
                  with_residual(!activation.before_residual, load(row_of(sums, row) + at, lanes), row, at, lanes));
      });
      activation.kernel({1, height * width, {buffer, 0}, {buffer, 0}, activation.alpha, activation.beta});
      for_each_place([&](float* floats, int64_t row, int64_t at, auto lanes) {
        store(row_of(epilogue.output, row) + at,
              with_residual(activation.before_residual, from_floats(floats), row, at, lanes), lanes);
      });
    }
  }
}

constinit const RealKernels<Real> kReals{kBinary, apply_epilogue, find_depthwise};

}  // namespace tercel::cpu::TERCEL_SET
