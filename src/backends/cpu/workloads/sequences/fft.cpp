// Fft, by Stockham's form of the mixed-radix Cooley-Tukey algorithm, which goes back and forth between two buffers and
// so needs no reordering at the end. A pass of radix p turns each transform of n points into p transforms of n / p.
// For example, a length of 20 takes passes of radix 4 and 5: one transform of 20 points, 4 of 5, and 20 of 1.
//
// A spectrogram has many short signals, so each lane of a vector takes a signal of its own. All lanes then have the
// same twiddle factors, and nothing is shuffled.
//
// The sums are doubles. Models divide by a spectrum, or take its logarithm, and float32's rounding would turn a bin
// that is merely quiet into 0.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "backends/cpu/workloads/offers.h"
#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

// A thread's buffers take 5 vectors for each point.
constexpr int64_t kLongestFft = int64_t{1} << 14;

// A pass sums this many terms for each point, and cannot be cancelled.
constexpr int64_t kLargestRadix = 256;

std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) {
    radices.push_back(4);
  }
  for (int64_t factor = 2; length > 1; ++factor) {
    for (; length % factor == 0; length /= factor) {
      radices.push_back(factor);
    }
  }
  return radices;
}

/// The cosine and the sine of each multiple of a `length`th of a turn.
std::vector<double> roots_of_unity(int64_t length, bool inverse) {
  std::vector<double> roots;
  for (int64_t k = 0; k < length; ++k) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length);
    roots.insert(roots.end(), {std::cos(angle), std::sin(angle)});
  }
  return roots;
}

class FftWorkload final : public BaseWorkload<QueueOf<FftDescriptor>> {
 public:
  FftWorkload(Queue queue, const Kernels* kernels)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        around_(around_axis(data_.inputs.front()->shape(), data_.parameters.axis)),
        lanes_(kernels->tiles.lanes / 2),
        radices_(radices_of(around_.extent)),
        roots_(roots_of_unity(around_.extent, data_.parameters.inverse)) {}

  static ThreadScratch scratch(const Kernels& kernels, int64_t length) {
    return ThreadScratch(5 * length * kernels.tiles.lanes * int64_t{sizeof(float)});
  }

  void execute(IScheduler& scheduler) override {
    const int64_t signals = around_.outer * around_.inner / 2;
    for_each_range(scheduler, ceil_div(signals, lanes_), buffer_floats(), [&](int64_t first, int64_t end, int thread) {
      for (int64_t signal = first * lanes_; signal < end * lanes_; signal += lanes_) {
        transform(signal, std::min(signals - signal, lanes_),
                  scratch(kernels_, around_.extent).of<float>(data_, thread));
      }
    });
  }

 private:
  int64_t buffer_floats() const { return 2 * around_.extent * lanes_; }

  /// Calls `move(offset in the tensor, offset in a buffer)` for each float of some signals.
  template <typename Move>
  void for_each_float(int64_t first, int64_t count, const Move& move) const {
    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t column = 2 * (first + lane);
      const int64_t start = column / around_.inner * around_.extent * around_.inner + column % around_.inner;
      for (int64_t row = 0; row < 2 * around_.extent; ++row) {
        move(start + row / 2 * around_.inner + row % 2, row * lanes_ + lane);
      }
    }
  }

  void transform(int64_t first, int64_t count, float* buffer) const {
    const float* x = read_rows(data_.inputs.front()).data;
    float* y = write_rows(data_.outputs.front()).data;
    const int64_t floats = 2 * around_.extent;
    const bool signals_are_rows = around_.inner == 2;

    std::fill_n(buffer, count < lanes_ ? buffer_floats() : 0, 0.0F);
    if (signals_are_rows) {
      kernels_.transpose(floats, count, {x + first * floats, floats}, {buffer, lanes_});
    } else {
      for_each_float(first, count, [&](int64_t place, int64_t own) { buffer[own] = x[place]; });
    }
    const double scale = data_.parameters.inverse ? 1 / static_cast<double>(around_.extent) : 1;
    kernels_.fft({around_.extent, radices_.data(), roots_.data(), scale, buffer, buffer + buffer_floats()});
    if (signals_are_rows) {
      kernels_.transpose(count, floats, {buffer, lanes_}, {y + first * floats, floats});
    } else {
      for_each_float(first, count, [&](int64_t place, int64_t own) { y[place] = buffer[own]; });
    }
  }

  const Kernels& kernels_;
  AroundAxis around_;
  int64_t lanes_;
  std::vector<int64_t> radices_;
  std::vector<double> roots_;
};

}  // namespace

template <>
Answer offer(const Request& request, const FftDescriptor& fft) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  const int64_t length = request.input().shape[fft.axis];
  if (length > kLongestFft || (length > 1 && radices_of(length).back() > kLargestRadix)) {
    return Refusal{text("it takes lengths up to {}, with no prime factor above {}", kLongestFft, kLargestRadix)};
  }
  Offer offer = offer_of<FftWorkload>("stockham", fft, &request.kernels());
  offer.scratch_bytes = FftWorkload::scratch(request.kernels(), length).total_bytes(request.target);
  return offer;
}

}  // namespace tercel::cpu
