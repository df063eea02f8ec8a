// Running sums and products (an inclusive or exclusive scan) along any axis.
//
// The tensor is seen as [outer, length, inner], and has outer * inner independent lines. Each step of a line waits for
// the one before it, so speed comes from advancing many lines together:
//
//   - Where `inner` is wide, neighbouring lines are neighbours in memory. A task takes a strip of columns down the
//     axis, row by row, in vectors.
//   - Where it is narrow, as along the last axis, a task interleaves four lines, whose additions overlap in the
//     pipeline.
//
// Floats are accumulated in double, in the definition's order, so the bits are those of the reference.

#include <algorithm>
#include <array>
#include <functional>
#include <type_traits>

#include "backends/cpu/workloads/elementwise/strips.h"
#include "backends/cpu/workloads/offers.h"
#include "core/element_types.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

constexpr int kInterleavedLines = 4;

/// With fewer columns than this, a row's total would wait on its own store.
constexpr int64_t kLeastStripColumns = 8;

template <typename T, typename Combine>
class Scan final : public BaseWorkload<QueueOf<CumulativeDescriptor>> {
 public:
  Scan(Queue queue, const Kernels* kernels)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        extents_(around_axis(data_.inputs[0]->shape(), data_.parameters.axis)),
        step_(data_.parameters.reverse ? -extents_.inner : extents_.inner) {}

  void execute(IScheduler& scheduler) override {
    const T* x = read_rows<T>(data_.inputs[0]).data;
    T* y = write_rows<T>(data_.outputs[0]).data;
    if (extents_.inner >= kLeastStripColumns) {
      scan_strips(scheduler, x, y);
    } else {
      scan_lines(scheduler, x, y);
    }
  }

 private:
  /// Integers wrap, so their low bits do not depend on the accumulator's width or sign.
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  static constexpr bool kMultiplies = std::is_same_v<Combine, std::multiplies<>>;
  static constexpr Total kIdentity = kMultiplies ? 1 : 0;

  /// The offset of the element that a line takes first.
  int64_t start_of(int64_t outer, int64_t column) const {
    return (outer * extents_.extent + (data_.parameters.reverse ? extents_.extent - 1 : 0)) * extents_.inner + column;
  }

  static T advance(Total& total, T value, bool exclusive) {
    const Total before = total;
    total = Combine()(total, static_cast<Total>(value));
    return static_cast<T>(exclusive ? before : total);
  }

  void scan_strips(IScheduler& scheduler, const T* x, T* y) const {
    const int64_t strips = ceil_div(extents_.inner, kScanColumns);
    const int64_t strip_elements = extents_.extent * std::min(extents_.inner, kScanColumns);
    for_each_range(scheduler, extents_.outer * strips, strip_elements, [&](int64_t first, int64_t end, int /*thread*/) {
      for (int64_t strip = first; strip < end; ++strip) {
        const int64_t column = strip % strips * kScanColumns;
        const int64_t start = start_of(strip / strips, column);
        scan_strip(std::min(kScanColumns, extents_.inner - column), {x + start, step_}, {y + start, step_});
      }
    });
  }

  void scan_strip(int64_t columns, Rows<const T> x, Rows<T> y) const {
    const bool exclusive = data_.parameters.exclusive;
    if constexpr (std::is_same_v<T, float>) {
      const ScanKernel kernel = kMultiplies ? kernels_.reduce.running_product : kernels_.reduce.running_sum;
      kernel({extents_.extent, columns, x, y, exclusive});
    } else {
      // Other types need no wider totals, so the output holds them.
      const TypedKernels& typed = typed_kernels(kernels_, kDataTypeOf<T>);
      std::array<T, kScanColumns> identity;
      std::fill_n(identity.begin(), columns, kIdentity);
      const T* totals = identity.data();
      if (exclusive) {
        std::copy_n(totals, columns, y.data);
      }
      for (int64_t row = 0, skipped = exclusive ? 1 : 0; row + skipped < extents_.extent; ++row) {
        T* next = rows_from(y, row + skipped).data;
        (kMultiplies ? typed.mul : typed.add)(columns, next, totals, rows_from(x, row).data, nullptr);
        totals = next;
      }
    }
  }

  void scan_lines(IScheduler& scheduler, const T* x, T* y) const {
    const int64_t lines = extents_.outer * extents_.inner;
    const auto scan_groups = [&](int64_t first, int64_t end, int /*thread*/) {
      int64_t line = first * kInterleavedLines;
      const int64_t end_line = std::min(end * kInterleavedLines, lines);
      for (; line + kInterleavedLines <= end_line; line += kInterleavedLines) {
        scan_interleaved<kInterleavedLines>(line, x, y);
      }
      for (; line < end_line; ++line) {
        scan_interleaved<1>(line, x, y);
      }
    };
    for_each_range(scheduler, ceil_div(lines, kInterleavedLines), kInterleavedLines * extents_.extent, scan_groups);
  }

  template <int Count>
  void scan_interleaved(int64_t first_line, const T* x, T* y) const {
    const bool exclusive = data_.parameters.exclusive;
    const int64_t step = step_;
    const int64_t end = extents_.extent * step;
    std::array<int64_t, Count> starts;
    std::array<Total, Count> totals;
    for (int line = 0; line < Count; ++line) {
      starts[line] = start_of((first_line + line) / extents_.inner, (first_line + line) % extents_.inner);
      totals[line] = kIdentity;
    }
    for (int64_t offset = 0; offset != end; offset += step) {
#pragma GCC unroll 4
      for (int line = 0; line < Count; ++line) {
        y[starts[line] + offset] = advance(totals[line], x[starts[line] + offset], exclusive);
      }
    }
  }

  const Kernels& kernels_;
  AroundAxis extents_;
  int64_t step_;  // From one element of a line to the next.
};

template <typename T>
Offer offer_scan(const Request& request, const CumulativeDescriptor& cumulative) {
  Offer offer = cumulative.product ? offer_of<Scan<T, std::multiplies<>>>("scan", cumulative, &request.kernels())
                                   : offer_of<Scan<T, std::plus<>>>("scan", cumulative, &request.kernels());
  if (!cumulative.exclusive) {
    offer.in_place_inputs = {0};
  }
  return offer;
}

}  // namespace

template <>
Answer offer(const Request& request, const CumulativeDescriptor& cumulative) {
  switch (request.input().type) {
    case DataType::Float32:
      return offer_scan<float>(request, cumulative);
    case DataType::Float64:
      return offer_scan<double>(request, cumulative);
    case DataType::Int32:
    case DataType::UInt32:
      return offer_scan<uint32_t>(request, cumulative);
    case DataType::Int64:
    case DataType::UInt64:
      return offer_scan<uint64_t>(request, cumulative);
    default:
      return request.refuse_type();
  }
}

}  // namespace tercel::cpu
