#pragma once

// Max pooling of 8- and 16-bit integers, and the sums behind 8-bit average pooling, Sum and Mean. A "box" is the window
// of input pixels, in up to three dimensions, that one output pixel reduces.

#include "backends/cpu/kernels/quantized/row_access.h"

namespace tercel::cpu::TERCEL_SET::quantized {

// Independent accumulators hide latency, and use more of each cache line of a pixel.
constexpr int kChains = 4;

/// Calls `visit(first pixel)` for each line of a box.
template <typename T, typename Visit>
void for_each_line(const Boxes& boxes, const T* corner, Visit visit) {
  for (int64_t z = 0; z < boxes.extents[0]; ++z) {
    for (int64_t y = 0; y < boxes.extents[1]; ++y) {
      visit(corner + z * boxes.strides[0] + y * boxes.strides[1]);
    }
  }
}

/// Combines `Count` neighbouring vectors of each pixel of a box, as `totals[i] = step(totals[i], pixel, i)`.
template <typename Total, int Count, typename T, typename Combine>
void fold_box(const Boxes& boxes, const T* corner, Total (&totals)[Count], Combine combine) {
  for_each_line(boxes, corner, [&](const T* pixel) {
    for (int64_t x = 0; x < boxes.extents[2]; ++x, pixel += boxes.strides[2]) {
      TERCEL_UNROLL
      for (int vector = 0; vector < Count; ++vector) {
        totals[vector] = combine(totals[vector], pixel, vector);
      }
    }
  });
}

/// Takes `Bytes` of each pixel's channels at a time. The last vector overlaps the one before, in place of a remainder
/// loop, and a pixel that is narrower than `Bytes` takes a narrower vector.
template <typename T, int Bytes>
void max_in_vectors(const Boxes& boxes) {
  constexpr int64_t kWidth = Bytes / sizeof(T);
  if constexpr (kWidth > 1) {
    if (boxes.channels < kWidth) {
      return max_in_vectors<T, Bytes / 2>(boxes);
    }
  }
  using Channels __attribute__((vector_size(Bytes))) = T;
  for (int64_t row = 0; row < boxes.rows; ++row) {
    for (int64_t next = 0; next < boxes.channels; next += kWidth) {
      const int64_t at = smaller(next, boxes.channels - kWidth);
      Channels best[] = {Channels{} + static_cast<T>(kLowest<T>)};
      fold_box(boxes, input_row<T>(boxes.input, row) + at, best, [](Channels total, const T* pixel, int) {
        Channels values;
        __builtin_memcpy(&values, pixel, Bytes);
        return total > values ? total : values;
      });
      __builtin_memcpy(output_row<T>(boxes.output, row) + at, best, Bytes);
    }
  }
}

template <typename T>
[[gnu::flatten]] void max_of_boxes(const Boxes& boxes) {
  max_in_vectors<T, sizeof(Vec)>(Boxes(boxes));  // A copy, which stores of bytes cannot alias.
}

template <int Vectors, typename T, typename Lanes>
void sum_box(const Boxes& boxes, const T* corner, T* output, Lanes lanes, Ints zero_points, const Rescaler& rescale) {
  Ints totals[Vectors] = {};
  fold_box(boxes, corner, totals,
           [=](Ints total, const T* pixel, int vector) { return total + load_ints(pixel + vector * kLanes, lanes); });
  TERCEL_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    store_ints(output + vector * kLanes, rescale(totals[vector] - zero_points), lanes);
  }
}

/// For a single channel, whose pixels are contiguous and so fill the lanes themselves. The sum is in every lane.
template <typename T>
Ints sum_of_one_channel(const Boxes& boxes, const T* corner) {
  Ints totals{};
  for_each_line(boxes, corner, [&](const T* line) {
    for_each_vector(boxes.extents[2], [&](int64_t at, auto lanes) { totals += load_ints(line + at, lanes); });
  });
  return across_lanes(totals, wrapping_add);
}

template <typename T>
[[gnu::flatten]] void sum_of_boxes(const Boxes& boxes, int32_t zero_point, const Rescale& to_output) {
  constexpr int64_t kStep = kChains * kLanes;
  const Rescaler rescale(to_output);
  const Ints zero_points =
      Ints{} + static_cast<int32_t>(zero_point * boxes.extents[0] * boxes.extents[1] * boxes.extents[2]);
  for (int64_t row = 0; row < boxes.rows; ++row) {
    const T* corner = input_row<T>(boxes.input, row);
    T* output = output_row<T>(boxes.output, row);
    if (boxes.channels == 1 && boxes.strides[2] == 1) {
      *output = static_cast<T>(rescale(sum_of_one_channel(boxes, corner) - zero_points)[0]);
      continue;
    }
    int64_t left = boxes.channels;
    for (; left >= kStep; left -= kStep, corner += kStep, output += kStep) {
      sum_box<kChains>(boxes, corner, output, Whole{}, zero_points, rescale);
    }
    for_each_vector(left, [&](int64_t at, auto lanes) {
      sum_box<1>(boxes, corner + at, output + at, lanes, zero_points, rescale);
    });
  }
}

}  // namespace tercel::cpu::TERCEL_SET::quantized
