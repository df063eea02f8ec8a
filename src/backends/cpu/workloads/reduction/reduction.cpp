#include "backends/cpu/workloads/reduction/reduction.h"

#include <cmath>
#include <limits>

#include "backends/cpu/workloads/elementwise/scalar_loops.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

// Chunk sizes, for vectors across channels and along the reduced axis. They keep each accumulator's chain of additions
// to a few hundred.
constexpr int64_t kChunkPixels = 128;
constexpr int64_t kChunkFloats = 8192;

// A task takes at most this many channels of its pixels.
constexpr int64_t kTaskChannels = 256;

template <typename T>
int64_t find_extreme(const T* values, int64_t count, int64_t stride, const ArgReduceDescriptor& reduce) {
  // Searching from the other end finds the last of equals.
  const int64_t first = reduce.last_of_equals ? count - 1 : 0;
  const int64_t step = reduce.last_of_equals ? -1 : 1;
  const bool largest = reduce.largest;
  int64_t position = first;
  T best = values[first * stride];
  for (int64_t index = first + step; index >= 0 && index < count && !std::isnan(best); index += step) {
    const T value = values[index * stride];
    if (!(largest ? value <= best : value >= best)) {
      best = value;
      position = index;
    }
  }
  return position;
}

template <typename T>
class ArgReduction final : public BaseWorkload<QueueOf<ArgReduceDescriptor>> {
 public:
  using BaseWorkload::BaseWorkload;

  void execute(IScheduler& scheduler) override {
    const ITensorHandle& input = *data_.inputs.front();
    const AroundAxis shape = around_axis(input.shape(), data_.parameters.axis);
    const T* values = input.data<T>();
    ITensorHandle& output = *data_.outputs.front();
    auto* positions = output.mutable_data<int64_t>();
    for_each_range(scheduler, shape.outer * shape.inner, shape.extent, [&](int64_t first, int64_t end, int) {
      for (int64_t index = first; index < end; ++index) {
        const int64_t start = index / shape.inner * shape.extent * shape.inner + index % shape.inner;
        positions[index] = find_extreme(values + start, shape.extent, shape.inner, data_.parameters);
      }
    });
  }
};

class IntegerReduction final : public BaseWorkload<QueueOf<ReduceDescriptor>> {
 public:
  IntegerReduction(Queue queue, IntegerReductionKind kind)
      : BaseWorkload(std::move(queue)),
        kind_(std::move(kind)),
        loop_(loop_of(*data_.inputs.front(), *data_.outputs.front())) {}

  void execute(IScheduler&) override {
    const ITensorHandle& input = *data_.inputs.front();
    ITensorHandle& output = *data_.outputs.front();
    const int64_t count = output.info().elements();
    const int64_t terms = input.info().elements() / count;
    auto* totals = static_cast<uint64_t*>(data_.scratch->map_for_writing());
    std::fill_n(totals, count, kind_.identity);
    if (terms > 0) {
      SerialScheduler in_order;  // Different blocks add to the same totals.
      loop_.run(in_order, {totals, totals, input.map()}, kind_.accumulate);
    }
    const bool averages = data_.parameters.operation == ReduceOperation::Mean && terms > 0;
    kind_.finish(totals, count, averages ? terms : 1, output.map_for_writing());
  }

 private:
  static StridedLoop loop_of(const ITensorHandle& input, const ITensorHandle& output) {
    const Strides totals = broadcast_strides(output.shape(), output.strides());
    return {input.shape(), std::array{totals, totals, input.strides()}};
  }

  IntegerReductionKind kind_;
  StridedLoop loop_;
};

}  // namespace

ReductionKind reduction_kind(const Kernels& kernels, ReduceOperation operation) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const ReduceKernels& reduce = kernels.reduce;
  switch (operation) {
    case ReduceOperation::Product:
      return {reduce.product, reduce.product, 1};
    case ReduceOperation::Max:
      return {reduce.max, reduce.max, -kInfinity};
    case ReduceOperation::Min:
      return {reduce.min, reduce.min, kInfinity};
    case ReduceOperation::Sum:
    case ReduceOperation::Mean:
      break;
  }
  return {reduce.sum, reduce.sum, 0, operation == ReduceOperation::Mean};
}

Shape reduced_shape(Shape shape, const AxisSet& axes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = axes[axis] ? 1 : shape[axis];
  }
  return shape;
}

Reduction::Reduction(const Shape& shape, const AxisSet& axes) {
  // Outer axes go first, while there are still many channels to fill the vectors with.
  int64_t outer = 1;
  for (size_t axis = 0; axis < shape.size();) {
    if (!axes[axis] || shape[axis] == 1) {
      outer *= shape[axis++];
      continue;
    }
    int64_t extent = 1;
    while (axis < shape.size() && (axes[axis] || shape[axis] == 1)) {
      extent *= shape[axis++];
    }
    count_ *= extent;
    const int64_t inner = extent_product(shape, axis, shape.size());
    for (; extent > 1; extent = stages_.back().chunks()) {
      stages_.push_back({outer, extent, inner, std::min(extent, inner == 1 ? kChunkFloats : kChunkPixels)});
    }
  }
  const int64_t channels = shape.empty() ? 1 : shape.back();
  // An empty reduction still writes its identity, and one over no axes still copies, so there is always a stage.
  if (count_ == 0) {
    const Shape reduced = reduced_shape(shape, axes);
    stages_ = {{element_count(reduced) / reduced.back(), 0, reduced.back(), 1}};
  } else if (stages_.empty()) {
    stages_.push_back({outer / channels, 1, channels, 1});
  }
  for (size_t stage = 0; stage + 1 < stages_.size(); ++stage) {
    scratch_floats_ += stages_[stage].outer * stages_[stage].chunks() * stages_[stage].inner;
  }
  strided_input_ = channels > 1 && stages_.front().inner == channels;
  strided_output_ = channels > 1 && stages_.back().inner == channels;
}

/// `whole.input` is [outer * extent, inner], and `whole.output` is [outer * chunks, inner].
void Reduction::Stage::run(IScheduler& scheduler, Reducer reducer, ReduceArgs whole) const {
  const ReduceKernel kernel = inner == 1 ? reducer.floats : reducer.pixels;
  const int64_t channel_groups = ceil_div(inner, kTaskChannels);
  const int64_t per_outer = chunks() * channel_groups;
  const int64_t chunk_elements = chunk * std::min(inner, kTaskChannels);
  const int64_t step = std::min(items_per_task(chunk_elements), outer);

  for_each_range(
      scheduler, ceil_div(outer, step) * per_outer, step * chunk_elements, [&](int64_t first, int64_t end, int) {
        for (int64_t index = first; index < end; ++index) {
          const int64_t row = index / per_outer * step;
          const int64_t part = index % per_outer / channel_groups;
          const int64_t channel = index % channel_groups * kTaskChannels;
          ReduceArgs args = whole;
          args.rows = std::min(step, outer - row);
          args.channels = std::min(kTaskChannels, inner - channel);
          args.input = {rows_from(whole.input, row * extent + part * chunk, channel).data, extent * whole.input.stride};
          args.extents[2] = std::min(chunk, extent - part * chunk);
          args.strides[2] = whole.input.stride;
          args.output = {rows_from(whole.output, row * chunks() + part, channel).data, chunks() * whole.output.stride};
          kernel(args);
        }
      });
}

void Reduction::run(IScheduler& scheduler, const ReductionKind& kind, Rows<const float> input, Rows<float> output,
                    float* scratch) const {
  const float* source = input.data;
  for (const Stage& stage : stages_) {
    const bool first = &stage == &stages_.front();
    const bool last = &stage == &stages_.back();
    stage.run(scheduler, first ? kind.values : kind.totals,
              {.input = {source, first && strided_input_ ? input.stride : stage.inner},
               .extents = {1, 1},
               .output = {last ? output.data : scratch, last && strided_output_ ? output.stride : stage.inner},
               .initial = kind.identity,
               .divisor = last && kind.averages ? static_cast<float>(count_) : 1});
    if (!last) {
      source = scratch;
      scratch += stage.outer * stage.chunks() * stage.inner;
    }
  }
}

template <>
Answer offer(const Request& request, const ReduceDescriptor& reduce) {
  if (request.input().type == DataType::Float32) {
    return offer_reduction(request, reduce, reduce.operation, reduce.axes);
  }
  const IntegerReductionKind kind = integer_reduction_kind(reduce.operation, request.input().type);
  if (!kind.accumulate) {
    return request.refuse_type();
  }
  Offer offer = offer_of<IntegerReduction>("scalar", reduce, kind);
  offer.scratch_bytes = request.output().elements() * sizeof(uint64_t);
  return offer;
}

template <>
Answer offer(const Request& request, const ArgReduceDescriptor& reduce) {
  switch (request.input().type) {
    case DataType::Float32:
      return offer_of<ArgReduction<float>>("scalar", reduce);
    case DataType::Int8:
      return offer_of<ArgReduction<int8_t>>("scalar", reduce);
    case DataType::Int16:
      return offer_of<ArgReduction<int16_t>>("scalar", reduce);
    case DataType::UInt16:
      return offer_of<ArgReduction<uint16_t>>("scalar", reduce);
    case DataType::UInt8:
      return offer_of<ArgReduction<uint8_t>>("scalar", reduce);
    case DataType::Int32:
      return offer_of<ArgReduction<int32_t>>("scalar", reduce);
    case DataType::Int64:
      return offer_of<ArgReduction<int64_t>>("scalar", reduce);
    default:
      return request.refuse_type();
  }
}

}  // namespace tercel::cpu
