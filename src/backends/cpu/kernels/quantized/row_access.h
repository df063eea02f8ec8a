#pragma once

// How the kernels for 8- and 16-bit integers read and write their rows.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"
#include "backends/cpu/kernels/quantized/quantized_kernels.h"

namespace tercel::cpu::TERCEL_SET::quantized {

template <typename T>
constexpr int32_t kLowest = static_cast<T>(-1) < 0 ? -(1 << (8 * sizeof(T) - 1)) : 0;

template <typename T>
constexpr int32_t kHighest = kLowest<T> + (1 << 8 * sizeof(T)) - 1;

template <typename T>
const T* input_row(Rows<const void> rows, int64_t row) {
  return static_cast<const T*>(rows.data) + row * rows.stride;
}

template <typename T>
T* output_row(Rows<void> rows, int64_t row) {
  return static_cast<T*>(rows.data) + row * rows.stride;
}

/// Stores `compute(index, lanes)` for each vector of a row.
template <typename T, typename Compute>
void fill_row(T* output, int64_t count, Compute compute) {
  int64_t done = 0;
  if constexpr (sizeof(T) == 1) {
    for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
      store_narrow(reinterpret_cast<uint8_t*>(output + done), compute(done, Whole{}), compute(done + kLanes, Whole{}));
    }
  }
  for_each_vector(count - done,
                  [&](int64_t at, auto lanes) { store_ints(output + done + at, compute(done + at, lanes), lanes); });
}

/// Stores `round(value(index, lanes))` for each vector of a row.
template <typename T, typename Value>
void fill_rounded_row(T* output, int64_t count, const OutputRounder& round, Value value) {
  constexpr int kVectors = kTiles.gemm_vectors;
  int64_t done = 0;
  if constexpr (sizeof(T) == 1) {
    for (; done + kVectors * kLanes <= count; done += kVectors * kLanes) {
      round.store_bytes<kVectors>(reinterpret_cast<uint8_t*>(output + done),
                                  [&](int vector) { return value(done + vector * kLanes, Whole{}); });
    }
  }
  for_each_vector(count - done, [&](int64_t at, auto lanes) {
    store_ints(output + done + at, round(value(done + at, lanes)), lanes);
  });
}

/// Stores `finish(value(index))` at any stride, where `value` is scalar code and `finish` takes a vector. The values
/// pass through a buffer, since inserting them into a vector lane by lane is slow.
template <typename T, typename Value, typename Finish>
void fill_from_scalars(T* output, int64_t stride, int64_t count, Value value, Finish finish) {
  constexpr int64_t kChunk = 128;
  int32_t values[kChunk];
  T results[kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = smaller(kChunk, count - first);
    for (int64_t at = 0; at < size; ++at) {
      values[at] = value(first + at);
    }
    fill_row(stride == 1 ? output + first : results, size,
             [&](int64_t at, auto lanes) { return finish(load_ints(values + at, lanes)); });
    for (int64_t at = 0; at < size && stride != 1; ++at) {
      output[(first + at) * stride] = results[at];
    }
  }
}

/// The vector form of `Requantizer`, for 8-bit inputs: int32 sums to the output's integers, by a float32 multiplier.
class Rescaler {
 public:
  explicit Rescaler(const Rescale& rescale) : multiplier_(splat(rescale.narrow_multiplier)), round_(rescale.range) {}

  Ints operator()(Ints sum) const { return round_(to_floats(sum) * multiplier_); }

 private:
  Vec multiplier_;
  OutputRounder round_;
};

}  // namespace tercel::cpu::TERCEL_SET::quantized
