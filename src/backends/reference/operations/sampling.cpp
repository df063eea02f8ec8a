#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/reference/integer_arithmetic.h"
#include "backends/reference/operations.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"
#include "core/memory_meter.h"
#include "graph/axes.h"
#include "graph/definitions/resize_taps.h"
#include "graph/definitions/sample_taps.h"

namespace tercel::reference {
namespace {

/// The axes to resize, one after another. Those that shrink go first, so that no intermediate tensor is larger than
/// both the input and the output.
PerAxis<size_t> resized_axes(const ResizeDescriptor& resize, const Shape& shape) {
  PerAxis<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_resized(resize, axis, shape[axis])) {
      axes.insert(resize.axes[axis].size < shape[axis] ? 0 : axes.size(), axis);
    }
  }
  return axes;
}

template <typename T>
void add_weighted(T weight, const std::byte* source, std::byte* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<T*>(target)[i] += weight * reinterpret_cast<const T*>(source)[i];
  }
}

/// Resizes along one axis. Nearest takes any type. The other interpolations take float64 or, when quantized, int64,
/// with fixed-point weights of `weight_bits`.
Tensor resize_axis(const ResizeDescriptor& resize, size_t axis, const Tensor& x, int weight_bits = 0) {
  const AroundAxis from = around_axis(x.shape(), axis);
  const MemoryCharge table(resize_taps_bytes(resize, axis, from.extent));
  const ResizeTaps taps = resize_taps(resize, axis, from.extent);
  const std::vector<int32_t> fixed_point_weights =
      resize.quantized ? integer_weights(taps, weight_bits) : std::vector<int32_t>();
  const int64_t size = resize.axes[axis].size;
  Shape shape = x.shape();
  shape[axis] = size;
  Tensor y(x.type(), shape);

  const int64_t slice = from.inner * static_cast<int64_t>(size_of(x.type()));
  auto* target = static_cast<std::byte*>(y.mutable_data());
  CancellationPoll poll;
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (int64_t position = 0; position < size; ++position, target += slice) {
      poll.advance(taps.taps * from.inner);
      for (int64_t tap = position * taps.taps; tap < (position + 1) * taps.taps; ++tap) {
        const auto* source =
            static_cast<const std::byte*>(x.data()) + (outer * from.extent + taps.indices[tap]) * slice;
        if (resize.interpolation == Interpolation::Nearest) {
          std::copy_n(source, slice, target);
        } else if (resize.quantized) {
          add_weighted<int64_t>(fixed_point_weights[tap], source, target, from.inner);
        } else {
          add_weighted(taps.weights[tap], source, target, from.inner);
        }
      }
    }
  }
  return y;
}

void resize_integers(const QueueOf<ResizeDescriptor>& queue, const PerAxis<size_t>& axes,
                     const IntegerArithmetic& arithmetic) {
  const TensorInfo& info = queue.inputs[0]->info();
  const int bits = resize_weight_bits(info.type);
  const MeteredVector<int64_t> x = centred_input(queue, arithmetic);
  Tensor sums = Tensor::borrow(DataType::Int64, info.shape, x.data());
  double multiplier = arithmetic.multipliers[0];
  for (const size_t axis : axes) {
    sums = resize_axis(queue.parameters, axis, sums, bits);
    multiplier = std::ldexp(multiplier, -bits);
  }
  const Requantizer requantize(multiplier, info.type);
  const auto* first = static_cast<const int64_t*>(sums.data());
  Output<int64_t> y(*queue.outputs[0]);
  std::transform(first, first + element_count(sums.shape()), y.data(),
                 [&](int64_t sum) { return requantize(sum, arithmetic); });
}

/// Overwrites the slices of `output` whose place along `axis` lies outside the input.
void extrapolate(const ResizeDescriptor& resize, size_t axis, int64_t extent, ITensorHandle& output) {
  const MemoryCharge table(resize_taps_bytes(resize, axis, extent));
  const std::vector<bool> outside = resize_taps(resize, axis, extent).outside;
  const AroundAxis to = around_axis(output.shape(), axis);
  const int64_t size = element_size(output);
  for (int64_t i = 0; i < to.outer * to.extent * to.inner; ++i) {
    if (outside[i / to.inner % to.extent]) {
      convert_elements(DataType::Float32, &resize.extrapolation_value, output.info().type,
                       writable_bytes_of(output) + i * size, 1);
    }
  }
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<ResizeDescriptor>& queue) {
  const ResizeDescriptor& resize = queue.parameters;
  const TensorInfo& info = queue.inputs[0]->info();
  ITensorHandle& output = *queue.outputs[0];
  const PerAxis<size_t> axes = resized_axes(resize, info.shape);
  if (resize.quantized) {
    resize_integers(queue, axes, *resize.quantized);
    return;
  }

  Tensor values = Tensor::borrow(info.type, info.shape, queue.inputs[0]->map());
  if (resize.interpolation != Interpolation::Nearest) {
    values = values.cast(DataType::Float64);
  }
  for (const size_t axis : axes) {
    values = resize_axis(resize, axis, values);
  }
  convert_elements(values.type(), values.data(), info.type, output.map_for_writing(), output.info().elements());

  if (resize.coordinates == CoordinateMode::TfCropAndResize) {
    for (const size_t axis : axes) {
      extrapolate(resize, axis, info.shape[axis], output);
    }
  }
}

template <>
void compute(const QueueDescriptorWithParameters<GridSampleDescriptor>& queue) {
  const Shape& shape = queue.inputs[0]->shape();
  const Shape& grid_shape = queue.inputs[1]->shape();
  const int64_t rank = grid_shape.back();
  const int64_t samples_per_image = extent_product(grid_shape, 1, grid_shape.size() - 1);
  const int64_t channels = shape.back();
  std::vector<SampleTap> taps;
  std::vector<SampleTap> outer_taps;
  CancellationPoll poll;
  visit_float_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    const Input<T> grid(*queue.inputs[1]);
    Output<T> y(*queue.outputs[0]);
    for (int64_t sample = 0; sample < shape.front() * samples_per_image; ++sample) {
      taps.assign(1, {sample / samples_per_image, 1});
      for (int64_t axis = 1; axis <= rank; ++axis) {
        const T coordinate = grid[(sample + 1) * rank - axis];
        outer_taps.swap(taps);
        taps.clear();
        for (const SampleTap& inner : grid_taps(queue.parameters, coordinate, shape[axis])) {
          for (const SampleTap& outer : outer_taps) {
            taps.push_back({outer.pixel * shape[axis] + inner.pixel, outer.weight * inner.weight});
          }
        }
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        poll.advance(std::ssize(taps));
        double sum = 0;
        for (const SampleTap& tap : taps) {
          sum += tap.weight * x[tap.pixel * channels + channel];
        }
        y[sample * channels + channel] = static_cast<T>(sum);
      }
    }
  });
}

}  // namespace tercel::reference
