#include "backends/cpu/workloads/products/padded_windows.h"

#include <algorithm>

#include "backends/cpu/cost_model.h"
#include "backends/cpu/workloads/copy_bytes.h"

namespace tercel::cpu {
namespace {

int64_t padded_width(const WindowGeometry& geometry) {
  const WindowAxis& width = geometry.axes[2];
  return std::max(width.pad_before + geometry.input[2], (geometry.output[2] - 1) * width.stride + width.kernel);
}

int64_t input_lines(const WindowGeometry& geometry) {
  return geometry.batch * geometry.input[0] * geometry.input[1];
}

int64_t kernel_lines(const WindowGeometry& geometry) {
  return geometry.axes[0].kernel * geometry.axes[1].kernel;
}

}  // namespace

bool PaddedWindows::pays(const WindowGeometry& geometry, int64_t pixel_bytes) {
  const auto product = [](int64_t a, int64_t b, int64_t c) {
    return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
  };
  return geometry.axes[2].pad_before >= 0 && geometry.input_pixels() != 0 && pixel_bytes != 0 &&
         padded_width(geometry) > geometry.input[2] &&
         cost::keeps_padded_windows(
             product(input_lines(geometry) + 1, padded_width(geometry), pixel_bytes),
             product(kernel_lines(geometry), geometry.batch * geometry.output_pixels(), sizeof(void*)));
}

PaddedWindows::PaddedWindows(const WindowGeometry& geometry, int64_t pixel_bytes)
    : lines_(input_lines(geometry)),
      line_bytes_(geometry.input[2] * pixel_bytes),
      margin_bytes_(geometry.axes[2].pad_before * pixel_bytes),
      pitch_(padded_width(geometry) * pixel_bytes),
      rows_(geometry.batch * geometry.output_pixels()),
      padded_((lines_ + 1) * pitch_),
      table_(kernel_lines(geometry) * rows_) {
  WindowGeometry wider = geometry;
  wider.input[2] = padded_width(geometry);
  wider.axes[2].pad_before = 0;
  const WindowReader<uint8_t> reader(wider, {padded_.data(), pixel_bytes}, &padded_[lines_ * pitch_]);
  reader.point_at_lines({table_.data(), rows_}, 0, rows_, nullptr);
}

void PaddedWindows::fill(const uint8_t* input) {
  for (int64_t line = 0; line < lines_; ++line) {
    copy_bytes(&padded_[line * pitch_ + margin_bytes_], input + line * line_bytes_, line_bytes_);
  }
}

}  // namespace tercel::cpu
