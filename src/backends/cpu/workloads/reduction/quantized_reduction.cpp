// Sum, Mean and Softmax on quantized data.

#include "backends/cpu/workloads/integer_kernels.h"
#include "backends/cpu/workloads/loop_workload.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

/// The reduced axes, with neighbours merged into one where they are contiguous.
PerAxis<LoopAxis> reduced_runs(const Shape& shape, const Strides& strides, const AxisSet& axes) {
  PerAxis<LoopAxis> runs;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes[axis] || shape[axis] == 1) {
      continue;
    }
    LoopAxis run{shape[axis], {strides[axis]}};
    if (!runs.empty() && runs.back().strides[0] == run.extent * strides[axis]) {
      run.extent *= runs.back().extent;
      runs.pop_back();
    }
    runs.push_back(run);
  }
  return runs;
}

constexpr size_t kBoxRank = std::extent_v<decltype(Boxes::extents)>;

/// Loops over the output, each of whose elements is the sum of a box.
class QuantizedSum final : public BaseWorkload<QueueOf<ReduceDescriptor>> {
 public:
  QuantizedSum(Queue queue, BoxSumKernel kernel, int32_t zero_point, const Rescale& rescale)
      : BaseWorkload(std::move(queue)),
        loop_(data_.outputs.front()->shape(),
              std::array{data_.outputs.front()->strides(), data_.inputs.front()->strides()}) {
    const ITensorHandle& input = *data_.inputs.front();
    const PerAxis<LoopAxis> runs = reduced_runs(input.shape(), input.strides(), data_.parameters.axes);
    Boxes box{.extents = {1, 1, 1}};
    for (size_t run = 0; run < runs.size(); ++run) {
      box.extents[kBoxRank - runs.size() + run] = runs[run].extent;
      box.strides[kBoxRank - runs.size() + run] = runs[run].strides[0];
    }
    function_ = [=, size = size_of(input.info().type)](const Block& block) {
      Boxes boxes = box;
      boxes.rows = block.rows.extent;
      boxes.channels = block.columns.extent;
      boxes.input = block.untyped_input(0, size);
      boxes.output = block.untyped_output(size);
      kernel(boxes, zero_point, rescale);
    };
  }

  void execute(IScheduler& scheduler) override { loop_.run(scheduler, origins_of(data_), function_); }

 private:
  StridedLoop loop_;
  BlockFunction function_;
};

class QuantizedSoftmax final : public BaseWorkload<SoftmaxQueueDescriptor> {
 public:
  QuantizedSoftmax(Queue queue, const QuantizedKernels& kernels, const IntegerArithmetic& arithmetic)
      : BaseWorkload(std::move(queue)),
        kernel_(kernels.softmax),
        table_(softmax_table(arithmetic.multipliers[0], data_.inputs.front()->info().type)),
        multiplier_(narrow_multiplier(arithmetic.multipliers[1])),
        range_(output_range_of(arithmetic)) {}

  void execute(IScheduler& scheduler) override {
    const TensorInfo& info = data_.inputs.front()->info();
    const AroundAxis shape = around_axis(info.shape, data_.parameters.axis);
    const auto size = static_cast<int64_t>(size_of(info.type));
    const auto* input = static_cast<const std::byte*>(data_.inputs.front()->map());
    auto* output = static_cast<std::byte*>(data_.outputs.front()->map_for_writing());
    constexpr int64_t kPasses = 3;
    for_each_range(scheduler, shape.outer * shape.inner, kPasses * shape.extent, [&](int64_t first, int64_t end, int) {
      for (int64_t line = first, lines = 0; line < end; line += lines) {
        lines = shape.inner == 1 ? end - line : std::min(end - line, shape.inner - line % shape.inner);
        const int64_t start = (line / shape.inner * shape.extent * shape.inner + line % shape.inner) * size;
        kernel_({lines, shape.extent, shape.inner, input + start, output + start, table_.data(), multiplier_, range_});
      }
    });
  }

 private:
  void (*kernel_)(const IntegerSoftmaxArgs&);
  std::vector<int32_t> table_;
  float multiplier_;
  OutputRange range_;
};

}  // namespace

template <>
Answer offer_quantized(const Request& request, const ReduceDescriptor& reduce) {
  const IntegerArithmetic& arithmetic = *request.node.descriptor.integer_arithmetic();
  const TensorInfo& input = request.input();
  // The input may turn out to be a strided view, whose last axis merges with no other, so that case must fit.
  const Strides view_strides = row_major_strides(input.shape, input.channels() + 1);
  if (reduced_runs(input.shape, view_strides, reduce.axes).size() > kBoxRank) {
    return Refusal{"it has no kernel for a quantized sum over more than three separate runs of axes"};
  }
  const int64_t terms = input.elements() / request.output().elements();
  const double divisor = reduce.operation == ReduceOperation::Mean ? static_cast<double>(terms) : 1;
  return with_row_strides(offer_of<QuantizedSum>("reduce", reduce,
                                                 integer_kernels(request.kernels(), input.type, terms).sum,
                                                 arithmetic.input_zero_points[0], rescale_of(arithmetic, divisor)));
}

template <>
Answer offer_quantized(const Request& request, const SoftmaxDescriptor& softmax) {
  Offer offer = offer_of<QuantizedSoftmax>("table", softmax, integer_kernels(request.kernels(), request.input().type),
                                           *request.node.descriptor.integer_arithmetic());
  offer.in_place_inputs = {0};
  return offer;
}

}  // namespace tercel::cpu
