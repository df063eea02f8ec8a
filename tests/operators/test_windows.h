#pragma once

// The windows that float and quantized layers are tested on.

#include <string>
#include <vector>

#include "core/errors.h"
#include "tercel/sdk/descriptors.h"

namespace tercel::operator_tests {

inline std::string describe(const Window& window) {
  return join(window, [](const WindowAxis& axis) {
    return text("{{{} {} {} {} {}}}", axis.kernel, axis.stride, axis.dilation, axis.pad_before, axis.pad_after);
  });
}

/// The same window on both axes.
inline Window square(int64_t kernel, int64_t stride = 1, int64_t pad = 0, int64_t dilation = 1) {
  return Window(2, {kernel, stride, dilation, pad, pad});
}

/// Windows whose axes differ, lie partly or wholly in the padding, or skip inputs. They fit an image of 7 x 9.
inline std::vector<Window> odd_windows() {
  return {square(3),
          square(3, 2, 1),
          square(3, 1, 2, 2),
          square(3, 2, 3, 3),
          square(2, 2),
          square(2, 3),
          square(1, 2),
          square(1, 1, 1),
          square(3, 1, 4),
          square(5, 1, 2),
          square(4, 2, 1),
          square(7, 2, 3),
          square(11, 1, 5),
          {{3, 2, 1, 0, 1}, {3, 2, 1, 0, 1}},
          {{5, 2, 1, 1, 2}, {5, 2, 1, 2, 1}},
          {{5, 1, 1, 2, 2}, {1}},
          {{1}, {7, 1, 1, 3, 3}},
          {{3, 1, 2, 0, 3}, {3, 2, 1, 2, 0}},
          {{2, 3, 1, 1, 0}, {5, 1, 2, 4, 1}},
          {{7}, {9}}};
}

struct OtherRank {
  Shape input;
  Window window;
};

/// One and three spatial axes, with 6 channels.
inline std::vector<OtherRank> other_ranks() {
  return {{{2, 29, 6}, {{3, 1, 1, 1, 1}}},
          {{1, 29, 6}, {{5, 2, 2, 4, 0}}},
          {{2, 13, 6}, {{1}}},
          {{1, 4, 5, 7, 6}, Window(3, {3, 1, 1, 1, 1})},
          {{2, 5, 4, 7, 6}, {{2, 2, 2, 1, 0}, {1}, {3, 2, 1, 0, 1}}},
          {{1, 3, 2, 5, 6}, Window(3, {1})}};
}

inline Shape weights_shape(int64_t outputs, const Window& window, int64_t channels) {
  Shape weights{outputs};
  for (const WindowAxis& axis : window) {
    weights.push_back(axis.kernel);
  }
  weights.push_back(channels);
  return weights;
}

}  // namespace tercel::operator_tests
