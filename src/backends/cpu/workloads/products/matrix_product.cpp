// MatMul: a batch of products for the driver, or, where packing would not pay, products of a matrix and a vector.

#include <algorithm>

#include "backends/cpu/workloads/products/dynamic_product.h"
#include "backends/cpu/workloads/products/product.h"

namespace tercel::cpu {
namespace {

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

    constexpr int64_t kOutputsInChunk = 64;
    const int64_t chunks = ceil_div(count, kOutputsInChunk);
    for_each_range(scheduler, products * chunks, depth * std::min(count, kOutputsInChunk),
                   [&](int64_t first, int64_t end, int) {
                     for (int64_t chunk = first; chunk < end; ++chunk) {
                       const int64_t product = chunk / chunks;
                       const int64_t start = chunk % chunks * kOutputsInChunk;
                       (takes_rows ? kernels_.dot_rows : kernels_.weigh_rows)(
                           {.depth = depth,
                            .count = std::min(count - start, kOutputsInChunk),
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

/// Each product of the batch is a pointwise convolution of one line.
Product batched_product(const Request& request, bool transpose_b, const Batch& batch) {
  const int64_t depth = request.input().channels();
  const int64_t columns = request.output().channels();
  const int64_t rows = request.output().elements() / columns / element_count(batch.output);
  const WindowGeometry geometry(Window(1, WindowAxis{}), {1, rows, depth}, {1, rows, columns});
  WeightMatrices weights = convolution_matrices(geometry, 1);
  weights.count = element_count(batch.b);
  if (!transpose_b) {
    weights.channel_stride = columns;
    weights.column_stride = 1;
  }
  return {
      Method::Gemm, std::move(weights), element_count(batch.output), [=](int64_t index) {
        return Subproduct{geometry, batch.source(batch.b, index), batch.source(batch.a, index) * rows, index * rows};
      }};
}

}  // namespace

template <>
Answer offer(const Request& request, const MatMulDescriptor& product) {
  if (!computes_in(request.kernels(), request.input().type)) {
    return request.refuse_type();
  }
  const Batch batch = batch_of(request);
  if (request.method != Method::Gemm && is_better_unpacked(request, product, batch)) {
    return offer_of<VectorProduct>(Method::Unpacked, product, &request.kernels(), batch);
  }
  return offer_product(request, product, batched_product(request, product.transpose_b, batch));
}

template <>
Answer offer_quantized(const Request& request, const MatMulDescriptor& product) {
  return offer_product(request, product, batched_product(request, product.transpose_b, batch_of(request)));
}

template <>
Answer offer(const Request& request, const DynamicMatMulDescriptor& product) {
  if (!fits_dynamic_product(request)) {
    return Refusal{"its input is empty, or its zero points vary by row or by matrix"};
  }
  return offer_product(request, product, batched_product(request, product.transpose_b, batch_of(request)));
}

}  // namespace tercel::cpu
