#include <complex>
#include <numbers>

#include "backends/reference/operations.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"
#include "graph/axes.h"

namespace tercel::reference {
namespace {

using Complex = std::complex<double>;

/// A recursive mixed-radix Cooley-Tukey FFT (decimation in time), whose radix at each level is the length's smallest
/// prime factor. A prime length is therefore a plain O(n^2) DFT.
class FourierTransform {
 public:
  FourierTransform(int64_t length, bool inverse) : twiddles_(length), column_(length) {
    const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) {
      poll_.advance();
      twiddles_[k] = std::polar(1.0, step * static_cast<double>(k));
    }
  }

  /// Transforms every `stride`th element of `x`.
  void run(const Complex* x, Complex* y, int64_t stride = 1) {
    const int64_t length = std::ssize(twiddles_) / stride;
    if (length == 1) {
      *y = *x;
      return;
    }
    int64_t radix = 2;
    while (length % radix != 0) {
      ++radix;
    }
    const int64_t part_length = length / radix;
    for (int64_t part = 0; part < radix; ++part) {
      run(x + part * stride, y + part * part_length, stride * radix);
    }
    for (int64_t first = 0; first < part_length; ++first) {
      for (int64_t part = 0; part < radix; ++part) {
        column_[part] = y[first + part * part_length];
      }
      for (int64_t k = first; k < length; k += part_length) {
        poll_.advance(radix);
        y[k] = column_[0];
        for (int64_t part = 1; part < radix; ++part) {
          y[k] += column_[part] * twiddles_[part * k % length * stride];
        }
      }
    }
  }

 private:
  MeteredVector<Complex> twiddles_;
  MeteredVector<Complex> column_;
  CancellationPoll poll_;
};

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<FftDescriptor>& queue) {
  const AroundAxis around = around_axis(queue.inputs[0]->shape(), queue.parameters.axis);
  const double divisor = queue.parameters.inverse ? static_cast<double>(around.extent) : 1;
  const Input<double> x(*queue.inputs[0]);
  Output<double> y(*queue.outputs[0]);
  FourierTransform transform(around.extent, queue.parameters.inverse);
  MeteredVector<Complex> signal(around.extent);
  MeteredVector<Complex> spectrum(around.extent);
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (int64_t inner = 0; inner < around.inner; inner += 2) {
      const auto offset = [&](int64_t k) { return (outer * around.extent + k) * around.inner + inner; };
      for (int64_t k = 0; k < around.extent; ++k) {
        signal[k] = {x[offset(k)], x[offset(k) + 1]};
      }
      transform.run(signal.data(), spectrum.data());
      for (int64_t k = 0; k < around.extent; ++k) {
        y[offset(k)] = spectrum[k].real() / divisor;
        y[offset(k) + 1] = spectrum[k].imag() / divisor;
      }
    }
  }
}

}  // namespace tercel::reference
