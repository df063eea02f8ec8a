#include <array>
#include <limits>
#include <vector>

#include "backends/cpu/workloads/reduction.h"
#include "graph/axes.h"
#include "graph/window.h"

namespace tercel::cpu {
namespace {

/// The part of one output's window that is inside the input, along one axis.
struct Reach {
  int64_t first;
  int64_t taps;
  int64_t counted;  ///< In an average's divisor.
  int64_t alike;    ///< How many outputs from this one on have such windows, one stride apart.
};

std::vector<Reach> reaches_along(const WindowAxis& axis, int64_t extent, int64_t outputs, bool count_padding) {
  std::vector<Reach> reaches(outputs);
  for (int64_t output = outputs; output-- > 0;) {
    const int64_t start = output * axis.stride - axis.pad_before;
    const auto taps_before = [&](int64_t limit) {
      return std::min(ceil_div(std::max<int64_t>(limit - start, 0), axis.dilation), axis.kernel);
    };
    const int64_t taps = taps_before(extent) - taps_before(0);
    Reach& reach = reaches[output];
    reach = {taps > 0 ? start + taps_before(0) * axis.dilation : 0, taps,
             count_padding ? taps_before(extent + axis.pad_after) : taps, 1};
    if (output + 1 < outputs && taps == axis.kernel && reaches[output + 1].taps == taps) {
      reach.alike += reaches[output + 1].alike;
    }
  }
  return reaches;
}

class Pooling final : public BaseWorkload<PoolingQueueDescriptor> {
 public:
  Pooling(Queue queue, const WindowGeometry& geometry, const Fold& fold)
      : BaseWorkload(std::move(queue)), geometry_(geometry), fold_(fold) {
    for (size_t axis = 0; axis < reaches_.size(); ++axis) {
      reaches_[axis] = reaches_along(geometry.axes[axis], geometry.input[axis], geometry.output[axis],
                                     data_.parameters.count_padding);
    }
  }

  void execute(IScheduler& scheduler) override {
    const Rows<const float> input = read_rows(data_.inputs.front());
    const Rows<float> output = write_rows(data_.outputs.front());
    const int64_t lines = geometry_.batch * geometry_.output[0] * geometry_.output[1];
    const int64_t line_elements = geometry_.output[2] * geometry_.input_channels;
    const int64_t taps = std::min(geometry_.taps(), kElementsPerTask);
    for_each_range(scheduler, lines, line_elements * taps, [&](int64_t first, int64_t end, int) {
      for (int64_t line = first; line < end; ++line) {
        pool_line(line, input, rows_from(output, line * geometry_.output[2]));
      }
    });
  }

 private:
  void pool_line(int64_t line, Rows<const float> input, Rows<float> output) const {
    const std::array<int64_t, 3>& extents = geometry_.input;
    const std::array<WindowAxis, 3>& axes = geometry_.axes;
    const int64_t plane = line / geometry_.output[1];
    const Reach& depth = reaches_[0][plane % geometry_.output[0]];
    const Reach& height = reaches_[1][line % geometry_.output[1]];
    const int64_t input_line = (plane / geometry_.output[0] * extents[0] + depth.first) * extents[1] + height.first;

    for (int64_t x = 0; x < geometry_.output[2]; x += reaches_[2][x].alike) {
      const Reach& width = reaches_[2][x];
      const bool is_empty = depth.taps * height.taps * width.taps == 0;
      const int64_t counted = std::max<int64_t>(depth.counted * height.counted * width.counted, 1);
      fold_.values.pixels({
          .rows = width.alike,
          .channels = geometry_.input_channels,
          .input = {rows_from(input, input_line * extents[2] + width.first).data, axes[2].stride * input.stride},
          .extents = {depth.taps, height.taps, width.taps},
          .strides = {axes[0].dilation * extents[1] * extents[2] * input.stride,
                      axes[1].dilation * extents[2] * input.stride, axes[2].dilation * input.stride},
          .output = rows_from(output, x),
          .initial = is_empty ? std::max(fold_.identity, std::numeric_limits<float>::lowest()) : fold_.identity,
          .divisor = fold_.averages ? static_cast<float>(counted) : 1,
      });
    }
  }

  WindowGeometry geometry_;
  Fold fold_;
  std::array<std::vector<Reach>, 3> reaches_;
};

bool is_global(const WindowGeometry& geometry) {
  for (size_t index = 0; index < geometry.axes.size(); ++index) {
    const WindowAxis& axis = geometry.axes[index];
    if (axis.kernel != geometry.input[index] || axis.span() != axis.kernel || axis.pad_before != 0) {
      return false;
    }
  }
  return geometry.output_pixels() == 1;
}

}  // namespace

Answer offer(const Request& request, const PoolingDescriptor& pooling) {
  if (pooling.operation == PoolingOperation::ArgMax) {
    return Refusal{"it has no kernel for the positions of a pooling's maxima"};
  }
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  const auto operation = pooling.operation == PoolingOperation::Max ? ReduceOperation::Max : ReduceOperation::Mean;
  const WindowGeometry geometry(pooling.window, request.input().shape, request.output().shape);
  if (is_global(geometry)) {
    return offer_reduction(request, pooling, operation, axis_range(1, request.input().rank() - 1));
  }
  return with_gaps(offer_of<Pooling>("window", pooling, geometry, fold_of(request.kernels(), operation)));
}

}  // namespace tercel::cpu
