#include <array>
#include <numeric>
#include <vector>

#include "backends/cpu/workloads/copy_bytes.h"
#include "backends/cpu/workloads/offers.h"
#include "core/element_types.h"
#include "graph/axes.h"
#include "graph/resize_taps.h"

namespace tercel::cpu {
namespace {

/// The taps of each axis up to the last that is resized. A line runs along that axis, and its pixels are all that lies
/// after it.
using AxisTaps = std::vector<ResizeTaps>;

AxisTaps taps_of(const ResizeDescriptor& resize, const Shape& shape) {
  size_t rank = shape.size();
  while (rank > 1 && !is_resized(resize, rank - 1, shape[rank - 1])) {
    --rank;
  }
  AxisTaps axes(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = shape[axis];
    if (is_resized(resize, axis, extent)) {
      axes[axis] = resize_taps(resize, axis, extent);
    } else {
      axes[axis] = {1, std::vector<int64_t>(extent), std::vector<double>(extent, 1), std::vector<bool>(extent)};
      std::iota(axes[axis].indices.begin(), axes[axis].indices.end(), 0);
    }
  }
  return axes;
}

/// How many lines of the input go into one of the output.
int64_t lines_per_line(const AxisTaps& axes) {
  return std::accumulate(axes.begin(), axes.end() - 1, int64_t{1},
                         [](int64_t product, const ResizeTaps& axis) { return checked_mul(product, axis.taps); });
}

/// Makes each line of the output in one go: the input lines under it are blended into one, and then that is resampled.
class Resize final : public BaseWorkload<ResizeQueueDescriptor> {
 public:
  Resize(Queue queue, const Kernels* kernels, std::shared_ptr<const AxisTaps> axes, ThreadScratch scratch)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        axes_(std::move(axes)),
        scratch_(scratch),
        axis_(axes_->size() - 1),
        input_(around_axis(data_.inputs.front()->shape(), axis_)),
        output_(around_axis(data_.outputs.front()->shape(), axis_)),
        input_strides_(data_.inputs.front()->strides()),
        output_stride_(data_.outputs.front()->strides()[axis_]),
        element_size_(static_cast<int64_t>(size_of(data_.inputs.front()->info().type))),
        sources_(lines_per_line(*axes_)),
        weights_(axes_->back().weights.begin(), axes_->back().weights.end()) {
    for (const int64_t index : axes_->back().indices) {
      offsets_.push_back(index * (sources_ > 1 ? input_.inner : input_strides_[axis_]));
    }
    convert_elements(DataType::Float32, &data_.parameters.extrapolation_value, data_.inputs.front()->info().type,
                     extrapolation_.data(), 1);
  }

  static ThreadScratch scratch_for(const AxisTaps& axes, const Shape& input) {
    const int64_t sources = lines_per_line(axes);
    const int64_t line = sources > 1 ? extent_product(input, axes.size() - 1, input.size()) : 0;
    return ThreadScratch(checked_mul(sources, sizeof(int64_t) + sizeof(float)) + line * sizeof(float));
  }

  void execute(IScheduler& scheduler) override {
    const auto* input = static_cast<const std::byte*>(data_.inputs.front()->map());
    auto* output = static_cast<std::byte*>(data_.outputs.front()->map_for_writing());
    for_each_range(scheduler, output_.outer, output_.extent * output_.inner,
                   [&](int64_t first, int64_t end, int thread) {
                     auto* offsets = scratch_.of<int64_t>(data_, thread);
                     const Sources sources{offsets, reinterpret_cast<float*>(offsets + sources_)};
                     for (int64_t line = first; line < end; ++line) {
                       std::byte* target = output + line * output_.extent * output_stride_ * element_size_;
                       const bool outside = find_sources(line, sources);
                       if (data_.parameters.interpolation == Interpolation::Nearest) {
                         pick(input + offsets[0] * element_size_, target);
                       } else {
                         interpolate(reinterpret_cast<const float*>(input), sources, reinterpret_cast<float*>(target));
                       }
                       if (data_.parameters.coordinates == CoordinateMode::TfCropAndResize) {
                         extrapolate(outside, target);
                       }
                     }
                   });
  }

 private:
  /// Lines of the input, and their shares in a line of the output.
  struct Sources {
    int64_t* offsets;
    float* weights;
  };

  /// Returns whether the whole line takes the extrapolation value.
  bool find_sources(int64_t line, Sources sources) const {
    const Shape& extents = data_.outputs.front()->shape();
    bool outside = false;
    sources.offsets[0] = 0;
    sources.weights[0] = 1;
    int64_t count = 1;
    for (size_t axis = axis_; axis-- > 0; line /= extents[axis]) {
      const ResizeTaps& along = (*axes_)[axis];
      const int64_t position = line % extents[axis];
      outside = outside || along.outside[position];
      // The first tap goes last, since it overwrites what the others are made from.
      for (int64_t tap = along.taps; tap-- > 0;) {
        const int64_t entry = position * along.taps + tap;
        for (int64_t known = 0; known < count; ++known) {
          sources.offsets[tap * count + known] = sources.offsets[known] + along.indices[entry] * input_strides_[axis];
          sources.weights[tap * count + known] = sources.weights[known] * static_cast<float>(along.weights[entry]);
        }
      }
      count *= along.taps;
    }
    return outside;
  }

  void pick(const std::byte* line, std::byte* target) const {
    const int64_t size = element_size_;
    const int64_t pixel_bytes = output_.inner * size;
    const int64_t stride_bytes = output_stride_ * size;
    for (const int64_t offset : offsets_) {
      copy_bytes(target, line + offset * size, pixel_bytes);
      target += stride_bytes;
    }
  }

  void interpolate(const float* input, Sources sources, float* target) const {
    const float* line = input + sources.offsets[0];
    if (sources_ > 1) {
      float* blended = sources.weights + sources_;
      const int64_t run = input_strides_[axis_] == input_.inner ? input_.extent : 1;
      for (int64_t x = 0; x < input_.extent; x += run) {
        kernels_.blend({1,
                        run * input_.inner,
                        sources_,
                        input + x * input_strides_[axis_],
                        sources.offsets,
                        sources.weights,
                        {blended + x * input_.inner, 0}});
      }
      line = blended;
    }
    kernels_.blend({output_.extent,
                    output_.inner,
                    axes_->back().taps,
                    line,
                    offsets_.data(),
                    weights_.data(),
                    {target, output_stride_}});
  }

  void extrapolate(bool whole_line, std::byte* target) const {
    for (int64_t x = 0; x < output_.extent; ++x) {
      for (int64_t i = 0; i < output_.inner && (whole_line || axes_->back().outside[x]); ++i) {
        copy_bytes(target + (x * output_stride_ + i) * element_size_, extrapolation_.data(), element_size_);
      }
    }
  }

  const Kernels& kernels_;
  std::shared_ptr<const AxisTaps> axes_;
  ThreadScratch scratch_;
  size_t axis_;
  AroundAxis input_;
  AroundAxis output_;
  Strides input_strides_;
  int64_t output_stride_;
  int64_t element_size_;
  int64_t sources_;
  std::vector<int64_t> offsets_;
  std::vector<float> weights_;
  alignas(double) std::array<std::byte, sizeof(double)> extrapolation_{};
};

}  // namespace

Answer offer(const Request& request, const ResizeDescriptor& resize) {
  const TensorInfo& input = request.input();
  if (resize.interpolation != Interpolation::Nearest && input.type != DataType::Float32) {
    return request.refuse_type();
  }
  if (input.rank() == 0) {
    return Refusal{"the input has no axes"};
  }
  const auto axes = std::make_shared<const AxisTaps>(taps_of(resize, input.shape));
  const ThreadScratch scratch = Resize::scratch_for(*axes, input.shape);
  Offer offer = offer_of<Resize>("lines", resize, &request.kernels(), axes, scratch);
  offer.scratch_bytes = scratch.total_bytes(request.target);
  const bool pixels_are_rows = axes->size() + 1 == input.rank();
  return pixels_are_rows ? with_gaps(std::move(offer)) : std::move(offer);
}

}  // namespace tercel::cpu
