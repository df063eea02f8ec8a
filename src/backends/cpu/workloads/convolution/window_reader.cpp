#include "backends/cpu/workloads/convolution/window_reader.h"

#include <utility>

#include "backends/cpu/workloads/copy_bytes.h"

namespace tercel::cpu {

template <typename T>
Span WindowReader<T>::point(const T** table, int64_t count, const T* line, int64_t x, int64_t step,
                            int64_t span) const {
  const Span present = inside({0, count}, line, x, step, span);
  // Plain loops, since most borders have one entry or none.
  int64_t entry = 0;
  for (const T* zeros = zeros_; entry < present.first; ++entry) {
    table[entry] = zeros;
  }
  if (entry < present.end) {
    const int64_t distance = step * input_.stride;
    const T* first = line + (x + entry * step) * input_.stride;
#pragma GCC unroll 4
    for (int64_t offset = 0; entry < present.end; ++entry, offset += distance) {
      table[entry] = first + offset;
    }
  }
  for (const T* zeros = zeros_; entry < count; ++entry) {
    table[entry] = zeros;
  }
  return present;
}

template <typename T>
void WindowReader<T>::point_at_taps(Rows<const T*> table, int64_t first, int64_t count) const {
  const WindowAxis& width = geometry_.axes[2];
  for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
    for_each_kernel_line(run.line, [&](int64_t index, const T* line) {
      for (int64_t tap = 0; tap < width.kernel; ++tap) {
        const T** segment = table.data + (index * width.kernel + tap) * table.stride;
        point(segment + run.position, run.count, line, input_x(run.x, tap), width.stride);
      }
    });
  });
}

template <typename T>
[[gnu::flatten]] void WindowReader<T>::point_at_lines(Rows<const T*> table, int64_t first, int64_t count,
                                                      T* patches) const {
  const WindowAxis& width = geometry_.axes[2];
  const int64_t channels = input_.stride;
  const auto patch = [&](const T* line, int64_t x) {
    const int64_t begin = std::max<int64_t>(x, 0);
    const int64_t end = std::min(x + width.kernel, geometry_.input[2]);
    T* copy = std::exchange(patches, patches + width.kernel * channels);
    copy_bytes(copy, zeros_, width.kernel * channels * int64_t{sizeof(T)});
    if (begin < end) {
      copy_bytes(copy + (begin - x) * channels, line + begin * channels, (end - begin) * channels * int64_t{sizeof(T)});
    }
    return copy;
  };

  for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
    for_each_kernel_line(run.line, [&](int64_t index, const T* line) {
      const T** entries = table.data + index * table.stride + run.position;
      const Span present = point(entries, run.count, line, input_x(run.x), width.stride, width.kernel);
      if (line == nullptr) {
        return;
      }
      for (const Span border : {Span{0, present.first}, Span{present.end, run.count}}) {
        for (int64_t entry = border.first; entry < border.end; ++entry) {
          entries[entry] = patch(line, input_x(run.x + entry));
        }
      }
    });
  });
}

template class WindowReader<float>;
template class WindowReader<Half>;
template class WindowReader<uint8_t>;

}  // namespace tercel::cpu
