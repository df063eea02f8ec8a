#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "backends/reference/integer_arithmetic.h"
#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "graph/definitions/window.h"

namespace tercel::reference {
namespace {

template <typename T>
Accumulator<T> dot(const T* a, const T* b, int64_t count) {
  // Four independent accumulators hide the latency of addition, which makes whole networks several times faster.
  std::array<Accumulator<T>, 4> sums{};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    sums[0] += widen(a[i]) * widen(b[i]);
    sums[1] += widen(a[i + 1]) * widen(b[i + 1]);
    sums[2] += widen(a[i + 2]) * widen(b[i + 2]);
    sums[3] += widen(a[i + 3]) * widen(b[i + 3]);
  }
  for (; i < count; ++i) {
    sums[0] += widen(a[i]) * widen(b[i]);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// A position in the kernel, and the input that it reads: along one axis, or row-major over all of them.
struct Tap {
  int64_t kernel;
  int64_t input;
};

/// Lists the taps of one output along one axis, leaving out those that fall outside the input.
using FindTaps = void (*)(const WindowAxis& axis, int64_t extent, int64_t output, MeteredVector<Tap>& taps);

void find_sliding_taps(const WindowAxis& axis, int64_t extent, int64_t output, MeteredVector<Tap>& taps) {
  const int64_t start = output * axis.stride - axis.pad_before;
  const int64_t first = start < 0 ? ceil_div(-start, axis.dilation) : 0;
  for (int64_t k = first; k < axis.kernel && start + k * axis.dilation < extent; ++k) {
    taps.push_back({k, start + k * axis.dilation});
  }
}

void find_transposed_taps(const WindowAxis& axis, int64_t extent, int64_t output, MeteredVector<Tap>& taps) {
  for (int64_t k = 0; k < axis.kernel; ++k) {
    const int64_t spread = output + axis.pad_before - k * axis.dilation;
    if (spread >= 0 && spread % axis.stride == 0 && spread / axis.stride < extent) {
      taps.push_back({k, spread / axis.stride});
    }
  }
}

/// The receptive field of one output pixel.
struct Patch {
  std::array<int64_t, 3> position{};  ///< Of the output.
  MeteredVector<Tap> taps = {};       ///< In row-major order.
};

/// Calls `visit(image, output pixel, patch)` for each output pixel of each image. Pixels are numbered across the batch.
template <typename Visit>
void for_each_patch(const WindowGeometry& geometry, FindTaps find_taps, Visit&& visit) {
  const int64_t height = geometry.output[1];
  const int64_t width = geometry.output[2];
  std::array<MeteredVector<Tap>, 3> along;
  Patch patch;
  for (int64_t pixel = 0; pixel < geometry.output_pixels(); ++pixel) {
    throw_if_cancelled();
    patch.position = {pixel / width / height, pixel / width % height, pixel % width};
    for (size_t axis = 0; axis < along.size(); ++axis) {
      along[axis].clear();
      find_taps(geometry.axes[axis], geometry.input[axis], patch.position[axis], along[axis]);
    }
    patch.taps.clear();
    for (const Tap& z : along[0]) {
      for (const Tap& y : along[1]) {
        for (const Tap& x : along[2]) {
          patch.taps.push_back({(z.kernel * geometry.axes[1].kernel + y.kernel) * geometry.axes[2].kernel + x.kernel,
                                (z.input * geometry.input[1] + y.input) * geometry.input[2] + x.input});
        }
      }
    }
    for (int64_t image = 0; image < geometry.batch; ++image) {
      visit(image, image * geometry.output_pixels() + pixel, patch);
    }
  }
}

/// Runs a convolution or matrix product, float or quantized, whose sums are written by `sum(x, weights, y)`.
/// `weight_run` is how many consecutive weights belong to one output channel.
template <typename Queue, typename Sum>
void run_layer(const Queue& queue, int64_t weight_run, Sum&& sum) {
  if (const auto& arithmetic = queue.parameters.quantized) {
    MeteredVector<int64_t> sums(queue.outputs[0]->info().elements());
    sum(centred_input(queue, *arithmetic).data(),
        centred(*queue.inputs[1], arithmetic->weight_zero_points, weight_run).data(), sums.data());
    finish_layer(sums, *arithmetic, queue);
    return;
  }
  visit_working_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    sum(Input<T>(*queue.inputs[0]).data(), Input<T>(*queue.inputs[1]).data(), Output<T>(*queue.outputs[0]).data());
  });
  apply_epilogue(queue.parameters.epilogue, queue);
}

template <typename T>
void convolve(const WindowGeometry& geometry, int64_t groups, FindTaps find_taps, const T* x, const T* weights, T* y) {
  if (geometry.input_channels == 0) {  // The empty operands' other extents may be of any size.
    std::fill_n(y, geometry.batch * geometry.output_pixels() * geometry.output_channels, T{0});
    return;
  }
  const int64_t group_inputs = geometry.input_channels / groups;
  const int64_t group_outputs = geometry.output_channels / groups;
  for_each_patch(geometry, find_taps, [&](int64_t image, int64_t pixel, const Patch& patch) {
    for (int64_t channel = 0; channel < geometry.output_channels; ++channel) {
      const int64_t source =
          image * geometry.input_pixels() * geometry.input_channels + channel / group_outputs * group_inputs;
      const int64_t filter = channel * geometry.taps() * group_inputs;
      Accumulator<T> sum = 0;
      for (const Tap& tap : patch.taps) {
        sum += dot(x + source + tap.input * geometry.input_channels, weights + filter + tap.kernel * group_inputs,
                   group_inputs);
      }
      y[pixel * geometry.output_channels + channel] = static_cast<T>(sum);
    }
  });
}

/// `convolve` skips the padding, since zeros add nothing. But 0 times an infinite or NaN weight is NaN, so this writes
/// NaN to the outputs in which such a weight falls on the padding.
template <typename T>
void multiply_padding(const WindowGeometry& geometry, int64_t group_inputs, const T* weights, T* y) {
  for (int64_t run = 0; group_inputs != 0 && run < geometry.output_channels * geometry.taps(); ++run) {
    if (std::all_of(weights + run * group_inputs, weights + (run + 1) * group_inputs,
                    [](T w) { return std::isfinite(w); })) {
      continue;
    }
    for_each_patch(geometry, find_sliding_taps, [&](int64_t, int64_t pixel, const Patch& patch) {
      if (std::ranges::count(patch.taps, run % geometry.taps(), &Tap::kernel) == 0) {
        y[pixel * geometry.output_channels + run / geometry.taps()] = std::numeric_limits<T>::quiet_NaN();
      }
    });
  }
}

template <typename Queue>
void run_convolution(const Queue& queue, FindTaps find_taps) {
  const WindowGeometry geometry(queue.parameters.window, queue.inputs[0]->shape(), queue.outputs[0]->shape());
  run_layer(queue, geometry.taps() * queue.inputs[1]->shape().back(),
            [&]<typename T>(const T* x, const T* weights, T* y) {
              convolve(geometry, queue.parameters.groups, find_taps, x, weights, y);
              if constexpr (std::is_floating_point_v<T> && std::is_same_v<Queue, QueueOf<ConvolutionDescriptor>>) {
                multiply_padding(geometry, queue.inputs[1]->shape().back(), weights, y);
              }
            });
}

/// One row of a matrix product: a [depth] times b [depth, columns], or its transpose. Both orders read b in sequence.
template <typename T>
void multiply_row(const T* a, const T* b, int64_t depth, bool transpose_b, std::span<Accumulator<T>> sums) {
  const int64_t columns = std::ssize(sums);
  if (transpose_b) {
    for (int64_t column = 0; column < columns; ++column) {
      sums[column] = dot(a, b + column * depth, depth);
    }
    return;
  }
  std::ranges::fill(sums, 0);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t column = 0; column < columns; ++column) {
      sums[column] += widen(a[k]) * widen(b[k * columns + column]);
    }
  }
}

Shape batch_of_matrices(const ITensorHandle& matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

/// An average's divisor: the taps of its window that lie in the input or, if that counts, in its padding.
double counted_taps(const PoolingDescriptor& pooling, const WindowGeometry& geometry, const Patch& patch) {
  if (!pooling.count_padding) {
    return static_cast<double>(patch.taps.size());
  }
  double count = 1;
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const WindowAxis& axis = geometry.axes[i];
    const int64_t room = axis.pad_before + geometry.input[i] + axis.pad_after - patch.position[i] * axis.stride;
    count *= static_cast<double>(std::min(axis.kernel, ceil_div(room, axis.dilation)));
  }
  return count;
}

/// Writes `reduce(patch, value_at)` to each output, where `value_at(tap)` reads that output's channel and image.
template <typename T, typename Result, typename Reduce>
void pool(const WindowGeometry& geometry, const QueueDescriptor& queue, Reduce&& reduce) {
  const int64_t channels = geometry.input_channels;
  const Input<T> x(*queue.inputs[0]);
  Output<Result> y(*queue.outputs[0]);
  for_each_patch(geometry, find_sliding_taps, [&](int64_t image, int64_t pixel, const Patch& patch) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      y[pixel * channels + channel] = reduce(
          patch, [&](const Tap& tap) { return x[(image * geometry.input_pixels() + tap.input) * channels + channel]; });
    }
  });
}

/// Null if the window holds only padding.
template <typename ValueAt>
const Tap* first_maximum(const Patch& patch, const ValueAt& value_at) {
  const Tap* best = nullptr;
  for (const Tap& tap : patch.taps) {
    if (best == nullptr || is_above(value_at(tap), value_at(*best))) {
      best = &tap;
    }
  }
  return best;
}

void average_integers(const QueueOf<PoolingDescriptor>& queue, const WindowGeometry& geometry,
                      const IntegerArithmetic& arithmetic) {
  pool<int64_t, int64_t>(geometry, queue, [&](const Patch& patch, const auto& value_at) {
    int64_t sum = 0;
    for (const Tap& tap : patch.taps) {
      sum += value_at(tap) - arithmetic.input_zero_points[0];
    }
    const double count = std::max(counted_taps(queue.parameters, geometry, patch), 1.0);
    return Requantizer(arithmetic.multipliers[0] / count, queue.inputs[0]->info().type)(sum, arithmetic);
  });
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<ConvolutionDescriptor>& queue) {
  run_convolution(queue, find_sliding_taps);
}

template <>
void compute(const QueueDescriptorWithParameters<TransposeConvolutionDescriptor>& queue) {
  run_convolution(queue, find_transposed_taps);
}

template <>
void compute(const QueueDescriptorWithParameters<MatMulDescriptor>& queue) {
  const ITensorHandle& left = *queue.inputs[0];
  const ITensorHandle& right = *queue.inputs[1];
  const ITensorHandle& output = *queue.outputs[0];
  const int64_t rows = output.shape()[output.shape().size() - 2];
  const int64_t columns = output.shape().back();
  const int64_t depth = left.shape().back();
  const auto matrices = broadcast_walk(batch_of_matrices(output), batch_of_matrices(left), batch_of_matrices(right));
  run_layer(queue, queue.parameters.transpose_b ? depth : 1, [&]<typename T>(const T* a, const T* b, T* y) {
    MeteredVector<Accumulator<T>> sums(columns);
    matrices.for_each([&](int64_t matrix, const auto& at) {
      for (int64_t row = 0; row < rows; ++row) {
        throw_if_cancelled();
        multiply_row(a + (at[0] * rows + row) * depth, b + at[1] * depth * columns, depth, queue.parameters.transpose_b,
                     std::span(sums));
        std::ranges::copy(sums, y + (matrix * rows + row) * columns);
      }
    });
  });
}

template <>
void compute(const QueueDescriptorWithParameters<PoolingDescriptor>& queue) {
  const PoolingDescriptor& pooling = queue.parameters;
  const DataType type = queue.inputs[0]->info().type;
  const WindowGeometry geometry(pooling.window, queue.inputs[0]->shape(), queue.outputs[0]->shape());
  switch (pooling.operation) {
    case PoolingOperation::Max:
      return visit_working_type(type, [&]<typename T>(T) {
        const T lowest = finite_range<T>(type).first;
        pool<T, T>(geometry, queue, [&](const Patch& patch, const auto& value_at) {
          const Tap* best = first_maximum(patch, value_at);
          return best != nullptr ? value_at(*best) : lowest;
        });
      });
    case PoolingOperation::ArgMax:
      return visit_working_type(type, [&]<typename T>(T) {
        pool<T, int64_t>(geometry, queue, [](const Patch& patch, const auto& value_at) {
          const Tap* best = first_maximum(patch, value_at);
          return best != nullptr ? best->input : 0;
        });
      });
    case PoolingOperation::Average:
      if (pooling.quantized) {
        return average_integers(queue, geometry, *pooling.quantized);
      }
      return visit_float_type(type, [&]<typename T>(T) {
        pool<T, T>(geometry, queue, [&](const Patch& patch, const auto& value_at) {
          double sum = 0;
          for (const Tap& tap : patch.taps) {
            sum += value_at(tap);
          }
          const double count = counted_taps(pooling, geometry, patch);
          return static_cast<T>(count > 0 ? sum / count : 0);
        });
      });
  }
}

}  // namespace tercel::reference
