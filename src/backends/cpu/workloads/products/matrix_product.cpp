#include <array>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/products/gemm_plan.h"
#include "backends/cpu/workloads/products/integer_product.h"

namespace tercel::cpu {
namespace {

constexpr std::string_view kGemm = "gemm";
constexpr std::string_view kUnpacked = "unpacked";

/// The leading axes of a product's operands and result, which broadcast. They are empty for a single product.
struct Batch {
  Shape a = {};
  Shape b = {};
  Shape output = {};

  /// Which of an operand's matrices goes into this matrix of the output.
  int64_t source(const Shape& operand, int64_t matrix) const {
    int64_t index = 0;
    int64_t stride = 1;
    for (size_t axis = output.size(); axis-- > 0; matrix /= output[axis]) {
      index += operand[axis] == 1 ? 0 : matrix % output[axis] * stride;
      stride *= operand[axis];
    }
    return index;
  }
};

/// Multiplies rows that lie evenly apart: a MatMul, or a pointwise convolution.
template <typename QD, typename T>
class MatrixProduct final : public BaseWorkload<QD> {
 public:
  MatrixProduct(QD queue, const GemmPlan& plan, int64_t rows, const Batch& batch)
      : BaseWorkload<QD>(std::move(queue)), plan_(plan), rows_(rows), batch_(batch) {}

  void execute(IScheduler& scheduler) override {
    const QD& queue = this->data_;
    const Rows<const T> input = read_rows<T>(queue.inputs.front());
    const T* weights = packed_weights<T>(queue);
    const Ending<T> ending = ending_of<T>(queue, queue.parameters.epilogue, plan_.kernels());
    const int64_t tasks = plan_.tasks();

    scheduler.parallel_for(element_count(batch_.output) * tasks, [&](int64_t index, int) {
      const int64_t matrix = index / tasks;
      const GemmTask task = plan_.task(index % tasks);
      const int64_t first_row = batch_.source(batch_.a, matrix) * rows_ + task.first_row;
      std::array<const T*, kMaxGemmRows> pointers;
      for (int64_t row = 0; row < task.rows; ++row) {
        pointers[row] = input.data + (first_row + row) * input.stride;
      }
      const int64_t only_part = 0;
      plan_.run(task, {1, {pointers.data(), 0}, &only_part}, plan_.layout().depth,
                weights + plan_.layout().offset(batch_.source(batch_.b, matrix)),
                ending_from(ending, matrix * rows_ + task.first_row, task.first_column));
    });
  }

 private:
  GemmPlan plan_;
  int64_t rows_;
  Batch batch_;
};

template <typename D>
Offer offer_product(const Request& request, std::string_view method, const D& descriptor, int64_t groups,
                    const Batch& batch, WeightOrder order) {
  const TensorInfo& output = request.output();
  const int64_t rows = output.elements() / output.channels() / element_count(batch.output);
  const GemmPlan plan(request.kernels(), output.type, rows, groups, request.input().channels() / groups,
                      output.channels() / groups, request.multiplier);
  PanelLayout layout = plan.layout();
  layout.groups *= element_count(batch.b);
  Offer offer = visit_real(output.type, [&]<typename T> {
    return offer_of<MatrixProduct<QueueOf<D>, T>>(method, descriptor, plan, rows, batch);
  });
  return over_residual(with_panels(std::move(offer), request, layout, order));
}

/// Products of which each has one row, or one column, with both operands read where they lie.
class VectorProduct final : public BaseWorkload<QueueOf<MatMulDescriptor>> {
 public:
  VectorProduct(Queue queue, const Kernels* kernels, const Batch& batch)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), batch_(batch) {}

  void execute(IScheduler& scheduler) override {
    const TensorInfo& output = data_.outputs.front()->info();
    const int64_t depth = data_.inputs.front()->info().channels();
    const int64_t products = element_count(batch_.output);
    const int64_t count = output.elements() / products;
    const size_t vector_input = output.channels() == 1 ? 1 : 0;
    const bool takes_rows = vector_input == 1 || data_.parameters.transpose_b;
    const auto operand = [&](size_t input, int64_t product) {
      return read_rows(data_.inputs[input]).data +
             batch_.source(input == 0 ? batch_.a : batch_.b, product) * depth * (input == vector_input ? 1 : count);
    };

    constexpr int64_t kOutputsInPiece = 64;
    const int64_t pieces = ceil_div(count, kOutputsInPiece);
    for_each_range(scheduler, products * pieces, depth * std::min(count, kOutputsInPiece),
                   [&](int64_t first, int64_t end, int) {
                     for (int64_t piece = first; piece < end; ++piece) {
                       const int64_t product = piece / pieces;
                       const int64_t start = piece % pieces * kOutputsInPiece;
                       (takes_rows ? kernels_.dot_rows : kernels_.weigh_rows)(
                           {.depth = depth,
                            .count = std::min(count - start, kOutputsInPiece),
                            .vector = operand(vector_input, product),
                            .matrix = {operand(1 - vector_input, product) + start * (takes_rows ? depth : 1),
                                       takes_rows ? depth : count},
                            .output = write_rows(data_.outputs.front()).data + product * count + start});
                     }
                   });
  }

 private:
  const Kernels& kernels_;
  Batch batch_;
};

/// Whether the right operand would be packed in each run, to meet a single row or to be a single column.
bool is_better_unpacked(const Request& request, const MatMulDescriptor& product, const Batch& batch) {
  const TensorInfo& output = request.output();
  return output.type == DataType::Float32 && request.node.inputs.size() == 2 && product.epilogue == Epilogue{} &&
         !request.graph.constant(request.node.inputs[1]) && request.input().channels() != 0 &&
         (output.channels() == 1 || output.elements() == output.channels() * element_count(batch.output));
}

Shape leading_axes(const TensorInfo& info) {
  return {info.shape.begin(), info.shape.end() - 2};
}

/// With one b, all of a's matrices are one tall one.
Batch batch_of(const Request& request) {
  const Shape b = leading_axes(request.input(1));
  return element_count(b) > 1 ? Batch{leading_axes(request.input(0)), b, leading_axes(request.output())} : Batch{};
}

}  // namespace

Offer offer_pointwise(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry&) {
  return offer_product(request, kPointwise, convolution, convolution.groups, {}, WeightOrder::ColumnsByDepth);
}

template <>
Answer offer(const Request& request, const MatMulDescriptor& product) {
  if (!computes_in(request.kernels(), request.input().type)) {
    return request.refuse_type();
  }
  const Batch batch = batch_of(request);
  if (request.method != kGemm && is_better_unpacked(request, product, batch)) {
    return offer_of<VectorProduct>(kUnpacked, product, &request.kernels(), batch);
  }
  return offer_product(request, kGemm, product, 1, batch,
                       product.transpose_b ? WeightOrder::ColumnsByDepth : WeightOrder::DepthByColumns);
}

/// Each product is a pointwise convolution of one line.
template <>
Answer offer_quantized(const Request& request, const MatMulDescriptor& product) {
  const Batch batch = batch_of(request);
  const int64_t depth = request.input().channels();
  const int64_t columns = request.output().channels();
  const int64_t rows = request.output().elements() / columns / element_count(batch.output);
  const WindowGeometry geometry(Window(1, WindowAxis{}), {1, rows, depth}, {1, rows, columns});
  WeightMatrices matrices = convolution_matrices(geometry, 1);
  if (!product.transpose_b) {
    matrices.channel_stride = columns;
    matrices.column_stride = 1;
  }
  for (int64_t matrix = 0; matrix < element_count(batch.b); ++matrix) {
    matrices.tap_offsets.push_back(matrix * depth * columns);
  }
  const auto part_at = [=](int64_t matrix) {
    return ProductPart{geometry, batch.source(batch.b, matrix), batch.source(batch.a, matrix) * rows, matrix * rows};
  };
  return offer_integer_product(request, kGemm, product, std::move(matrices), {element_count(batch.output), part_at});
}

}  // namespace tercel::cpu
