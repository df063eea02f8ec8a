// Softmax and Normalize, which both shift and scale their input by statistics of it.

#include <cmath>

#include "backends/cpu/workloads/elementwise/elementwise.h"
#include "backends/cpu/workloads/reduction/reduction.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

void run_on_rows(const SoftmaxQueueDescriptor& /*queue*/, UnaryKernel kernel, const UnaryArgs& rows) {
  kernel(rows);
}

void run_on_rows(const QueueOf<NormalizeDescriptor>& queue, NormalizeKernel kernel, UnaryArgs rows) {
  rows.alpha = queue.parameters.epsilon;
  kernel(rows, read_rows(queue.optional_input(NormalizeDescriptor::kScaleInput)).data,
         read_rows(queue.optional_input(NormalizeDescriptor::kShiftInput)).data);
}

/// For statistics over the last axes: one fused kernel makes all its passes over a row while that is in the cache.
template <typename QD, typename Kernel>
class RowNormalization final : public BaseWorkload<QD> {
 public:
  RowNormalization(QD queue, Kernel kernel, int64_t length)
      : BaseWorkload<QD>(std::move(queue)), kernel_(kernel), length_(length) {}

  void execute(IScheduler& scheduler) override {
    const TensorInfo& info = this->data_.inputs.front()->info();
    Rows<const float> input = read_rows(this->data_.inputs.front());
    Rows<float> output = write_rows(this->data_.outputs.front());
    if (length_ != info.channels()) {
      input.stride = output.stride = length_;
    }
    constexpr int64_t kPasses = 3;
    for_each_range(scheduler, info.elements() / length_, kPasses * length_, [&](int64_t first, int64_t end, int) {
      run_on_rows(this->data_, kernel_, {end - first, length_, rows_from(input, first), rows_from(output, first)});
    });
  }

 private:
  Kernel kernel_;
  int64_t length_;
};

/// For statistics over any other axes: a sequence of reductions and broadcast operations on whole, dense tensors, with
/// the statistics (maximum and sum, or mean and variance) kept in scratch.
class Statistics {
 public:
  Statistics(const Kernels& kernels, const Shape& shape, const AxisSet& axes)
      : kernels_(kernels),
        reduction_(shape, axes),
        reduced_(reduced_shape(shape, axes)),
        channels_(shape.back()),
        loop_(shape, std::array{dense_strides(shape), dense_strides(shape),
                                broadcast_strides(reduced_, dense_strides(reduced_))}) {}

  /// Room for the statistics, followed by the reduction's partial results.
  size_t scratch_bytes() const { return (kMostStatistics * count() + reduction_.scratch_floats()) * sizeof(float); }

  void compute(IScheduler& scheduler, const SoftmaxDescriptor& softmax, const float* x, float* y,
               float* scratch) const {
    float* largest = scratch;
    float* sum = scratch + count();
    reduce(scheduler, reduction_kind(kernels_, ReduceOperation::Max), x, largest, scratch);
    loop_.run(scheduler, {y, x, largest}, sub_);
    loop_.run(scheduler, {y, y}, exp_);
    reduce(scheduler, reduction_kind(kernels_, ReduceOperation::Sum), y, sum, scratch);
    if (softmax.logarithm) {
      float* sum_below_one = sum + count();
      loop_.run(scheduler, {y, y}, keep_below_one_);
      reduce(scheduler, reduction_kind(kernels_, ReduceOperation::Sum), y, sum_below_one, scratch);
      kernels_.reduce.log_of_denominators(sum, sum_below_one, count());
      loop_.run(scheduler, {y, x, largest}, sub_);
    }
    loop_.run(scheduler, {y, y, sum}, softmax.logarithm ? sub_ : div_);
  }

  void compute(IScheduler& scheduler, const NormalizeDescriptor& normalize, const float* x, float* y,
               float* scratch) const {
    float* statistic = scratch;
    ReductionKind mean = reduction_kind(kernels_, ReduceOperation::Mean);
    if (normalize.subtract_mean) {
      reduce(scheduler, mean, x, statistic, scratch);
      loop_.run(scheduler, {y, x, statistic}, sub_);
      x = y;
    }
    mean.values = kernels_.reduce.sum_of_squares;
    reduce(scheduler, mean, x, statistic, scratch);
    std::transform(statistic, statistic + count(), statistic,
                   [&](float variance) { return 1 / std::sqrt(variance + normalize.epsilon); });
    loop_.run(scheduler, {y, x, statistic}, mul_);
  }

 private:
  static constexpr int64_t kMostStatistics = 3;

  int64_t count() const { return element_count(reduced_); }

  void reduce(IScheduler& scheduler, const ReductionKind& kind, const float* x, float* statistic,
              float* scratch) const {
    reduction_.run(scheduler, kind, {x, channels_}, {statistic, reduced_.back()}, scratch + kMostStatistics * count());
  }

  const Kernels& kernels_;

  // Made once, since constructing a std::function may allocate, and a run must not.
  BlockFunction sub_ = on_blocks(kernels_.floats.binary.sub);
  BlockFunction mul_ = on_blocks(kernels_.floats.binary.mul);
  BlockFunction div_ = on_blocks(kernels_.floats.binary.div);
  BlockFunction exp_ = on_blocks(kernels_.unary.exp);
  BlockFunction keep_below_one_ = on_blocks(kernels_.reduce.keep_below_one);

  Reduction reduction_;
  Shape reduced_;
  int64_t channels_;
  StridedLoop loop_;
};

template <typename QD>
class StepwiseNormalization final : public BaseWorkload<QD> {
 public:
  StepwiseNormalization(QD queue, Statistics statistics)
      : BaseWorkload<QD>(std::move(queue)), statistics_(std::move(statistics)) {}

  void execute(IScheduler& scheduler) override {
    const QD& queue = this->data_;
    statistics_.compute(scheduler, queue.parameters, read_rows(queue.inputs.front()).data,
                        write_rows(queue.outputs.front()).data, static_cast<float*>(queue.scratch->map_for_writing()));
  }

 private:
  Statistics statistics_;
};

template <typename D, typename Kernel>
Answer offer_normalization(const Request& request, const D& descriptor, const AxisSet& axes, Kernel row_kernel) {
  const TensorInfo& input = request.input();
  if (input.type != DataType::Float32) {
    return request.refuse_type();
  }
  size_t first_axis = input.rank();
  while (first_axis > 0 && (axes[first_axis - 1] || input.shape[first_axis - 1] == 1)) {
    --first_axis;
  }
  if ((axes & axis_range(0, first_axis)).any()) {
    const Statistics statistics(request.kernels(), input.shape, axes);
    Offer offer = offer_of<StepwiseNormalization<QueueOf<D>>>("steps", descriptor, statistics);
    offer.scratch_bytes = statistics.scratch_bytes();
    return offer;
  }
  const int64_t length = extent_product(input.shape, first_axis, input.rank());
  Offer offer = offer_of<RowNormalization<QueueOf<D>, Kernel>>("rows", descriptor, row_kernel, length);
  offer.in_place_inputs = {0};
  return length == input.channels() ? with_row_strides(std::move(offer)) : std::move(offer);
}

}  // namespace

template <>
Answer offer(const Request& request, const SoftmaxDescriptor& softmax) {
  const ReduceKernels& kernels = request.kernels().reduce;
  return offer_normalization(request, softmax, AxisSet().set(softmax.axis),
                             softmax.logarithm ? kernels.log_softmax : kernels.softmax);
}

template <>
Answer offer(const Request& request, const NormalizeDescriptor& normalize) {
  const ReduceKernels& kernels = request.kernels().reduce;
  return offer_normalization(request, normalize, normalize.axes,
                             normalize.subtract_mean ? kernels.normalize : kernels.rms_normalize);
}

}  // namespace tercel::cpu
