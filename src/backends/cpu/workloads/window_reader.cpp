#include "backends/cpu/workloads/window_reader.h"

namespace tercel::cpu {

WindowReader::Inside WindowReader::point(const float** table, int64_t count, const float* line, int64_t x, int64_t step,
                                         int64_t span) const {
  Inside inside{0, count};
  while (inside.first < count && (line == nullptr || x + inside.first * step < 0)) {
    table[inside.first++] = zeros_;
  }
  while (inside.end > inside.first && x + (inside.end - 1) * step + span > geometry_.input[2]) {
    table[--inside.end] = zeros_;
  }
#pragma GCC unroll 4
  for (int64_t entry = inside.first; entry < inside.end; ++entry) {
    table[entry] = line + (x + entry * step) * input_.stride;
  }
  return inside;
}

void WindowReader::point_at_taps(Rows<const float*> table, int64_t first, int64_t count) const {
  const WindowAxis& width = geometry_.axes[2];
  for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
    for_each_kernel_line(run.line, [&](int64_t index, const float* line) {
      for (int64_t tap = 0; tap < width.kernel; ++tap) {
        const float** segment = table.data + (index * width.kernel + tap) * table.stride;
        point(segment + run.position, run.count, line, input_x(run.x, tap), width.stride);
      }
    });
  });
}

void WindowReader::point_at_lines(Rows<const float*> table, int64_t first, int64_t count, float* patches) const {
  const WindowAxis& width = geometry_.axes[2];
  const int64_t channels = input_.stride;
  const auto patch = [&](const float* line, int64_t x) {
    const int64_t begin = std::max<int64_t>(x, 0);
    const int64_t end = std::min(x + width.kernel, geometry_.input[2]);
    float* copy = patches;
    patches = std::fill_n(patches, width.kernel * channels, 0.0F);
    if (begin < end) {
      std::copy(line + begin * channels, line + end * channels, copy + (begin - x) * channels);
    }
    return copy;
  };

  for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
    for_each_kernel_line(run.line, [&](int64_t index, const float* line) {
      const float** entries = table.data + index * table.stride + run.position;
      const Inside inside = point(entries, run.count, line, input_x(run.x), width.stride, width.kernel);
      if (line == nullptr) {
        return;
      }
      for (const Inside border : {Inside{0, inside.first}, Inside{inside.end, run.count}}) {
        for (int64_t entry = border.first; entry < border.end; ++entry) {
          entries[entry] = patch(line, input_x(run.x + entry));
        }
      }
    });
  });
}

}  // namespace tercel::cpu
