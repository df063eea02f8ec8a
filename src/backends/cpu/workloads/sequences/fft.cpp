// Fft, by Stockham's form of the mixed-radix Cooley-Tukey algorithm, which goes back and forth between two buffers and
// so needs no reordering at the end. A pass of radix p turns each transform of n points into p transforms of n / p.
// For example, a length of 20 takes passes of radix 4 and 5: one transform of 20 points, 4 of 5, and 20 of 1.
//
// A spectrogram has many short signals, so each lane of a vector takes a signal of its own. All lanes then have the
// same twiddle factors, and nothing is shuffled. A lone or very long signal is transformed without vectors.
//
// A length with a large prime factor goes by Bluestein's algorithm. Since jk = (j^2 + k^2 - (k - j)^2) / 2, the
// transform is a convolution, between two multiplications by the "chirp" exp(-i pi k^2 / n). That convolution takes two
// transforms of any convenient length from 2n - 1 up.
//
// The sums are doubles. Models divide by a spectrum, or take its logarithm, and float32's rounding would turn a bin
// that is merely quiet into 0.

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>
#include <vector>

#include "backends/cpu/workloads/offers.h"
#include "core/aligned_memory.h"
#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

// A thread's buffers take 5 vectors for each point.
constexpr int64_t kLongestVectorFft = int64_t{1} << 14;

// One transform cannot be cancelled.
constexpr int64_t kLongestFft = int64_t{1} << 21;

// A pass sums this many terms for each point. With more, Bluestein's algorithm is faster.
constexpr int64_t kLargestRadix = 37;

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

/// The cosine and the sine of `step(k)` parts of a turn, for each k up to `count`.
template <typename Step>
MeteredVector<double> turns(int64_t count, int64_t parts, bool inverse, Step step) {
  MeteredVector<double> points(2 * count);
  for (int64_t k = 0; k < count; ++k) {
    const double angle =
        (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(step(k)) / static_cast<double>(parts);
    points[2 * k] = std::cos(angle);
    points[2 * k + 1] = std::sin(angle);
  }
  return points;
}

struct FftPlan {
  FftPlan(const Kernels& kernels, const Shape& shape, size_t axis)
      : around(around_axis(shape, axis)),
        points(around.extent > 1 && radices_of(around.extent).back() > kLargestRadix
                   ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * around.extent - 1)))
                   : around.extent),
        lanes(signals() == 1 || points > kLongestVectorFft ? 1 : kernels.tiles.lanes / 2) {}

  int64_t signals() const { return around.outer * around.inner / 2; }
  int64_t buffer_floats() const { return round_up(2 * around.extent * lanes, 16); }
  ThreadScratch scratch() const { return ThreadScratch(4 * buffer_floats() + 32 * points * lanes); }

  AroundAxis around;
  int64_t points;  ///< Of the passes.
  int64_t lanes;
};

class FftWorkload final : public BaseWorkload<QueueOf<FftDescriptor>> {
 public:
  FftWorkload(Queue queue, const Kernels* kernels, const FftPlan& plan)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        plan_(plan),
        around_(plan.around),
        lanes_(plan.lanes),
        radices_(radices_of(plan.points)),
        roots_(turns(plan.points, plan.points, data_.parameters.inverse, std::identity())) {
    if (plan.points != around_.extent) {
      prepare_convolution();
    }
  }

  void execute(IScheduler& scheduler) override {
    const int64_t signals = plan_.signals();
    for_each_range(scheduler, ceil_div(signals, lanes_), buffer_floats(), [&](int64_t first, int64_t end, int thread) {
      for (int64_t signal = first * lanes_; signal < end * lanes_; signal += lanes_) {
        transform(signal, std::min(signals - signal, lanes_), plan_.scratch().of<float>(data_, thread));
      }
    });
  }

 private:
  int64_t buffer_floats() const { return plan_.buffer_floats(); }
  FftPasses passes() const { return {plan_.points, radices_.data(), roots_.data()}; }

  /// The filter is the transform of the chirp's conjugate, which wraps around to the negative positions.
  void prepare_convolution() {
    const int64_t length = around_.extent;
    const auto points = static_cast<double>(plan_.points);
    chirp_ = turns(length, 2 * length, data_.parameters.inverse, [=](int64_t k) { return k * k % (2 * length); });
    MeteredVector<double> scratch(4 * plan_.points);
    for (int64_t k = 0; k < length; ++k) {
      for (const int64_t place : {k, (plan_.points - k) % plan_.points}) {
        scratch[2 * place] = chirp_[2 * k] / points;
        scratch[2 * place + 1] = -chirp_[2 * k + 1] / points;
      }
    }
    const double* spectrum = kernels_.fft.of_doubles(passes(), scratch.data());
    filter_.assign(spectrum, spectrum + 2 * plan_.points);
  }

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
    const bool signals_are_rows = around_.inner == 2 && lanes_ > 1;

    std::fill_n(buffer, count < lanes_ ? buffer_floats() : 0, 0.0F);
    if (signals_are_rows) {
      kernels_.transpose(floats, count, {x + first * floats, floats}, {buffer, lanes_});
    } else {
      for_each_float(first, count, [&](int64_t place, int64_t own) { buffer[own] = x[place]; });
    }
    const double scale = data_.parameters.inverse ? 1 / static_cast<double>(around_.extent) : 1;
    (lanes_ > 1 ? kernels_.fft.of_half_a_vector
                : kernels_.fft.of_one_signal)({around_.extent, passes(), chirp_.empty() ? nullptr : chirp_.data(),
                                               filter_.data(), scale, buffer, buffer + buffer_floats()});
    if (signals_are_rows) {
      kernels_.transpose(count, floats, {buffer, lanes_}, {y + first * floats, floats});
    } else {
      for_each_float(first, count, [&](int64_t place, int64_t own) { y[place] = buffer[own]; });
    }
  }

  const Kernels& kernels_;
  FftPlan plan_;
  AroundAxis around_;
  int64_t lanes_;
  std::vector<int64_t> radices_;
  MeteredVector<double> roots_;
  MeteredVector<double> chirp_;
  MeteredVector<double> filter_;
};

}  // namespace

template <>
Answer offer(const Request& request, const FftDescriptor& fft) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  if (request.input().shape[fft.axis] > kLongestFft) {
    return Refusal{text("it takes lengths up to {}", kLongestFft)};
  }
  const FftPlan plan(request.kernels(), request.input().shape, fft.axis);
  Offer offer = offer_of<FftWorkload>(plan.points == plan.around.extent ? "stockham" : "bluestein", fft,
                                      &request.kernels(), plan);
  offer.scratch_bytes = plan.scratch().total_bytes(request.target);
  return offer;
}

}  // namespace tercel::cpu
