// MatMul: a batch of products for the driver, or, where packing would not pay, products of a matrix and a vector.

#include <algorithm>

#include "backends/cpu/workloads/products/dynamic_product.h"
#include "backends/cpu/workloads/products/product.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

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

bool has_epilogue(const MatMulDescriptor& product, size_t inputs) {
  return inputs > 2 || product.epilogue != Epilogue{};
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
    if (has_epilogue(data_.parameters, data_.inputs.size())) {
      apply_epilogue(output.elements() / output.channels(), output.channels());
    }
  }

 private:
  void apply_epilogue(int64_t rows, int64_t columns) const {
    const FloatEpilogue<float> epilogue = epilogue_of<float>(data_, data_.parameters.epilogue, kernels_);
    const Rows<float> sums = epilogue.output;
    if (epilogue.bias != nullptr) {
      kernels_.floats.binary.add(
          {rows, columns, {sums.data, sums.stride}, {epilogue.bias, 0}, sums, Repeated::Neither});
    }
    kernels_.floats.apply_epilogue(rows, columns, sums, epilogue);
  }

  const Kernels& kernels_;
  Batch batch_;
};

/// Products of float64, int32 or int64.
class TypedProduct final : public BaseWorkload<QueueOf<MatMulDescriptor>> {
 public:
  TypedProduct(Queue queue, TypedProductKernel kernel, const Batch& batch)
      : BaseWorkload(std::move(queue)), kernel_(kernel), batch_(batch) {}

  void execute(IScheduler& scheduler) override {
    // Each task copies its columns of b, which takes as long as multiplying about ten rows.
    constexpr int64_t kTaskRows = 256;
    constexpr int64_t kTaskColumns = 32;
    const TensorInfo& info = data_.outputs.front()->info();
    const auto size = static_cast<int64_t>(size_of(info.type));
    const int64_t depth = data_.inputs.front()->info().channels();
    const int64_t columns = info.channels();
    const int64_t products = element_count(batch_.output);
    const int64_t rows = info.elements() / columns / products;
    const int64_t column_stride = data_.parameters.transpose_b ? depth : 1;
    const int64_t ranges = ceil_div(columns, kTaskColumns);
    const int64_t blocks = ceil_div(rows, kTaskRows) * ranges;
    const auto* a = static_cast<const std::byte*>(data_.inputs[0]->map());
    const auto* b = static_cast<const std::byte*>(data_.inputs[1]->map());
    auto* output = static_cast<std::byte*>(data_.outputs.front()->map_for_writing());
    for_each_range(
        scheduler, products * blocks, std::min(rows, kTaskRows) * depth, [&](int64_t first, int64_t end, int) {
          for (int64_t block = first; block < end; ++block) {
            const int64_t product = block / blocks;
            const int64_t row = block % blocks / ranges * kTaskRows;
            const int64_t column = block % ranges * kTaskColumns;
            kernel_({.rows = std::min(rows - row, kTaskRows),
                     .columns = std::min(columns - column, kTaskColumns),
                     .depth = depth,
                     .a = a + (batch_.source(batch_.a, product) * rows + row) * depth * size,
                     .b = b + (batch_.source(batch_.b, product) * depth * columns + column * column_stride) * size,
                     .b_depth_stride = data_.parameters.transpose_b ? 1 : columns,
                     .b_column_stride = column_stride,
                     .output = {output + ((product * rows + row) * columns + column) * size, columns}});
          }
        });
  }

 private:
  TypedProductKernel kernel_;
  Batch batch_;
};

TypedProductKernel find_typed_product(const TypedProductKernels& kernels, DataType type) {
  if (type == DataType::Float64) {
    return kernels.float64;
  }
  return !is_integer(type) || size_of(type) < 4 ? nullptr : size_of(type) == 4 ? kernels.int32 : kernels.int64;
}

/// Whether the right operand would be packed in each run, to meet a single row or to be a single column.
bool is_better_unpacked(const Request& request, const Batch& batch) {
  const TensorInfo& output = request.output();
  return output.type == DataType::Float32 && !request.graph.constant(request.node.inputs[1]) &&
         request.input().channels() != 0 &&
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
  const Batch batch = batch_of(request);
  if (!computes_in(request.kernels(), request.input().type)) {
    const TypedProductKernel kernel = find_typed_product(request.kernels().typed_products, request.input().type);
    if (kernel == nullptr || has_epilogue(product, request.node.inputs.size())) {
      return request.refuse_type();
    }
    return offer_of<TypedProduct>(Method::Unpacked, product, kernel, batch);
  }
  if (request.method != Method::Gemm && is_better_unpacked(request, batch)) {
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
