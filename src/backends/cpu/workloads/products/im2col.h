#pragma once

#include <cstdint>
#include <cstring>

#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/integer_layer.h"

namespace tercel::cpu {

/// Gathers rows of a quantized product's left operand: each output pixel's taps in turn, in the kernel's input type,
/// with the zero point for padding.
class Im2col {
 public:
  /// A tap is `tap_bytes` of the input, which become int16 if it `widens`. A gathered row is `depth` lanes.
  Im2col(const IntegerLayerKernels& kernels, const FlippedInput& flipped, const WindowGeometry& geometry,
         Rows<const uint8_t> input, int64_t buffer_lines, int64_t tap_bytes, bool widens, int64_t depth)
      : flipped_(flipped),
        geometry_(geometry),
        reader_(geometry, input, nullptr, buffer_lines),
        depth_(depth),
        pixel_stride_(input.stride),
        tap_bytes_(tap_bytes),
        growth_(widens ? 2 : 1),
        kernel_(widens ? kernels.widen : kernels.copy) {}

  void stage(int64_t first, int64_t count, Rows<uint8_t> rows) const {
    // Zeros pad a row to a whole step, which is one lane or two.
    for (int64_t lane = geometry_.taps() * tap_bytes_ * growth_ / 4; lane < depth_; ++lane) {
      for (int64_t row = 0; row < count; ++row) {
        std::memset(rows_from(rows, row, lane * 4).data, 0, 4);
      }
    }
    const WindowAxis& width = geometry_.axes[2];
    const bool joins_taps = width.dilation == 1 && pixel_stride_ == tap_bytes_;
    for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
      reader_.for_each_kernel_line(run.line, [&](int64_t index, const uint8_t* line) {
        const Rows<uint8_t> to = rows_from(rows, run.position, index * width.kernel * tap_bytes_ * growth_);
        const int64_t x = reader_.input_x(run.x);
        const Span whole = joins_taps ? reader_.inside({0, run.count}, line, x, width.stride, width.kernel) : Span{};
        copy(whole, line, x, width.kernel, to);
        for (const Span border : {Span{0, whole.first}, Span{whole.end, run.count}}) {
          const bool has_few_pixels = joins_taps && line != nullptr && border.end - border.first < width.kernel;
          has_few_pixels ? stage_each_pixel(border, line, run.x, to) : stage_each_tap(border, line, run.x, to);
        }
      });
    });
  }

 private:
  /// For taps that are one run of bytes, at a border that has fewer pixels than taps.
  void stage_each_pixel(Span pixels, const uint8_t* line, int64_t output_x, Rows<uint8_t> rows) const {
    const int64_t taps = geometry_.axes[2].kernel;
    for (int64_t pixel = pixels.first; pixel < pixels.end; ++pixel) {
      const Rows<uint8_t> to{rows_from(rows, pixel).data, tap_bytes_ * growth_};
      const int64_t x = reader_.input_x(output_x + pixel);
      const Span inside = reader_.inside({0, taps}, line, x, 1);
      pad({0, inside.first}, to);
      if (inside.first < inside.end) {
        copy({0, 1}, line, x + inside.first, inside.end - inside.first, rows_from(to, inside.first));
      }
      pad({inside.end, taps}, to);
    }
  }

  void stage_each_tap(Span pixels, const uint8_t* line, int64_t output_x, Rows<uint8_t> rows) const {
    const WindowAxis& width = geometry_.axes[2];
    for (int64_t tap = 0; pixels.first < pixels.end && tap < width.kernel; ++tap) {
      const Rows<uint8_t> to = rows_from(rows, 0, tap * tap_bytes_ * growth_);
      const int64_t x = reader_.input_x(output_x, tap);
      const Span inside = reader_.inside(pixels, line, x, width.stride);
      pad({pixels.first, inside.first}, to);
      copy(inside, line, x, 1, to);
      pad({inside.end, pixels.end}, to);
    }
  }

  void copy(Span pixels, const uint8_t* line, int64_t x, int64_t taps, Rows<uint8_t> to) const {
    if (pixels.first < pixels.end) {
      const int64_t stride = geometry_.axes[2].stride;
      kernel_({pixels.end - pixels.first,
               taps * tap_bytes_,
               {line + (x + pixels.first * stride) * pixel_stride_, stride * pixel_stride_},
               rows_from(to, pixels.first),
               flipped_.flip});
    }
  }

  void pad(Span pixels, Rows<uint8_t> to) const {
    if (pixels.first < pixels.end) {
      kernel_({pixels.end - pixels.first,
               tap_bytes_,
               {flipped_.padding.data(), 0},
               rows_from(to, pixels.first),
               flipped_.flip});
    }
  }

  const FlippedInput& flipped_;
  const WindowGeometry& geometry_;
  WindowReader<uint8_t> reader_;
  int64_t depth_;
  int64_t pixel_stride_;
  int64_t tap_bytes_;
  int64_t growth_;  // Staged bytes for each byte of the input.
  StageKernel kernel_;
};

}  // namespace tercel::cpu
