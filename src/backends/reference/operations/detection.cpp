#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"
#include "graph/definitions/box_suppression.h"
#include "graph/definitions/requantize.h"
#include "graph/definitions/roi_bins.h"
#include "graph/definitions/sample_taps.h"

namespace tercel::reference {
namespace {

using Sample = std::array<SampleTap, 2>;

/// The samples of one bin of a region, along one axis.
struct Bin {
  int64_t count = 0;
  MeteredVector<Sample> inside = {};  ///< The others lie outside the feature map, and read zero.
};

template <typename T>
MeteredVector<Bin> divide_into_bins(const RoiAlignDescriptor& roi, T from, T to, int64_t bin_count, int64_t extent) {
  const RoiAlignAxis<T> axis(roi, from, to, bin_count, extent);
  MeteredVector<Bin> bins(bin_count, {.count = axis.samples()});
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    throw_if_cancelled();
    for (int64_t i = 0; i < axis.samples(); ++i) {
      if (const std::optional<Sample> sample = axis.taps(bin, i)) {
        bins[bin].inside.push_back(*sample);
      }
    }
  }
  return bins;
}

/// ONNX takes the maximum over each sample's four weighted pixels, and not over their sum.
template <typename PixelAt>
double pool_bin(const Bin& rows, const Bin& columns, bool take_max, const PixelAt& pixel_at) {
  const int64_t count = rows.count * columns.count;
  const bool all_inside = count > 0 && std::ssize(rows.inside) * std::ssize(columns.inside) == count;
  double largest = all_inside ? -std::numeric_limits<double>::infinity() : 0;
  double sum = 0;
  for (const Sample& y : rows.inside) {
    throw_if_cancelled();
    for (const Sample& x : columns.inside) {
      for (size_t corner = 0; corner < 4; ++corner) {
        const size_t i = corner / 2;
        const size_t j = corner % 2;
        const double term = y[i].weight * x[j].weight * pixel_at(y[i].pixel, x[j].pixel);
        largest = maximum(largest, term);
        sum += term;
      }
    }
  }
  return take_max ? largest : sum / static_cast<double>(std::max<int64_t>(count, 1));
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<RoiPoolingDescriptor>& queue) {
  const RoiPoolingDescriptor& roi = queue.parameters;
  const Shape& shape = queue.inputs[0]->shape();
  const Input<double> x(*queue.inputs[0]);
  const Input<float> boxes(*queue.inputs[1]);
  Output<double> y(*queue.outputs[0]);
  const auto finish = [&](std::optional<double> largest) -> double {
    if (!roi.quantized) {
      return largest.value_or(0);
    }
    const int32_t zero_point = roi.quantized->input_zero_points[0];
    const Requantizer requantize(roi.quantized->multipliers[0], queue.inputs[0]->info().type);
    return requantize(static_cast<int64_t>(largest.value_or(zero_point)) - zero_point, *roi.quantized);
  };
  double* next = y.data();
  for (int64_t region = 0; region < queue.inputs[1]->shape()[0]; ++region) {
    const float* box = boxes.data() + 5 * region;
    const int64_t image = roi_image(box[0], region, shape[0]);
    for (int64_t bin = 0; bin < roi.height * roi.width; ++bin) {
      throw_if_cancelled();
      const PixelRange rows = roi_bin(roi, box[2], box[4], bin / roi.width, roi.height, shape[1]);
      const PixelRange columns = roi_bin(roi, box[1], box[3], bin % roi.width, roi.width, shape[2]);
      for (int64_t channel = 0; channel < shape[3]; ++channel) {
        std::optional<double> largest;
        for (int64_t row = rows.first; row < rows.end; ++row) {
          for (int64_t column = columns.first; column < columns.end; ++column) {
            const double value = x[((image * shape[1] + row) * shape[2] + column) * shape[3] + channel];
            largest = maximum(largest.value_or(value), value);
          }
        }
        *next++ = finish(largest);
      }
    }
  }
}

template <>
void compute(const QueueDescriptorWithParameters<RoiAlignDescriptor>& queue) {
  const RoiAlignDescriptor& roi = queue.parameters;
  const Shape& shape = queue.inputs[0]->shape();
  const int64_t height = shape[1];
  const int64_t width = shape[2];
  const int64_t channels = shape[3];
  const auto* images = queue.inputs[2]->data<int64_t>();
  visit_float_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    const Input<T> boxes(*queue.inputs[1]);
    Output<T> y(*queue.outputs[0]);
    T* next = y.data();
    for (int64_t region = 0; region < queue.inputs[1]->shape()[0]; ++region) {
      const int64_t image = checked_image(images[region], region, shape[0]);
      const T* box = boxes.data() + 4 * region;
      const MeteredVector<Bin> column_bins = divide_into_bins(roi, box[0], box[2], roi.width, width);
      for (const Bin& rows : divide_into_bins(roi, box[1], box[3], roi.height, height)) {
        for (const Bin& columns : column_bins) {
          for (int64_t channel = 0; channel < channels; ++channel) {
            *next++ = static_cast<T>(pool_bin(rows, columns, roi.take_max, [&](int64_t row, int64_t column) {
              return x[((image * height + row) * width + column) * channels + channel];
            }));
          }
        }
      }
    }
  });
}

template <>
void compute(const QueueDescriptorWithParameters<NonMaxSuppressionDescriptor>& queue) {
  MeteredVector<int64_t> scratch(suppression_scratch_bytes(queue.inputs[1]->shape().back()) / sizeof(int64_t));
  suppress_boxes(queue, scratch.data());
}

}  // namespace tercel::reference
