#include "backends/cpu/workloads/products/unpacked_products.h"

#include <algorithm>

#include "backends/cpu/workloads/products/dynamic_tables.h"
#include "backends/cpu/workloads/products/weighted_layer.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

bool has_epilogue(const MatMulDescriptor& product, size_t inputs) {
  return inputs > 2 || product.epilogue != Epilogue{};
}

/// Products of which each has a few rows, or one column.
class VectorProduct final : public BaseWorkload<QueueOf<MatMulDescriptor>> {
 public:
  VectorProduct(Queue queue, const Kernels* kernels, const Batch& batch)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), batch_(batch) {}

  void execute(IScheduler& scheduler) override {
    const TensorInfo& output = data_.outputs.front()->info();
    const int64_t depth = data_.inputs.front()->info().channels();
    const int64_t products = element_count(batch_.output);
    const size_t vector_input = output.channels() == 1 ? 1 : 0;
    const int64_t count = vector_input == 1 ? output.elements() / products : output.channels();
    const int64_t vectors = output.elements() / products / count;
    const bool takes_rows = vector_input == 1 || data_.parameters.transpose_b;
    const auto operand = [&](size_t input, int64_t product) {
      return read_rows(data_.inputs[input]).data + batch_.source(input == 0 ? batch_.a : batch_.b, product) * depth *
                                                       (input == vector_input ? vectors : count);
    };

    constexpr int64_t kOutputsInChunk = 64;
    const int64_t chunks = ceil_div(count, kOutputsInChunk);
    for_each_range(
        scheduler, products * chunks, depth * std::min(count, kOutputsInChunk), [&](int64_t first, int64_t end, int) {
          for (int64_t chunk = first; chunk < end; ++chunk) {
            const int64_t product = chunk / chunks;
            const int64_t start = chunk % chunks * kOutputsInChunk;
            (takes_rows ? kernels_.dot_rows : kernels_.weigh_rows)(
                {.depth = depth,
                 .count = std::min(count - start, kOutputsInChunk),
                 .vector_count = vectors,
                 .vectors = operand(vector_input, product),
                 .matrix = {operand(1 - vector_input, product) + start * (takes_rows ? depth : 1),
                            takes_rows ? depth : count},
                 .output = {write_rows(data_.outputs.front()).data + product * vectors * count + start, count}});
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

/// Products of float64, int32 or int64, and narrow ones of float32.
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

/// Products of one row of bytes each. A subclass says where the zero points and the epilogue come from.
template <typename D>
class ByteVectorProduct : public BaseWorkload<QueueOf<D>> {
 protected:
  ByteVectorProduct(QueueOf<D> queue, const Kernels& kernels, const Batch& batch,
                    const std::vector<int32_t>& weight_zero_points)
      : BaseWorkload<QueueOf<D>>(std::move(queue)),
        flipped_(this->data_.inputs.front()->info().type, 0, 0),
        columns_(this->data_.outputs.front()->info().channels()),
        weight_zero_points_(columns_ + kernels.tiles.lanes),
        kernels_(kernels),
        batch_(batch) {
    for (int64_t column = 0; column < columns_; ++column) {
      weight_zero_points_[column] = for_channel(weight_zero_points, column);
    }
  }

  /// Calls `finish(row, first column, columns)` for each part of the output that is written.
  template <typename Finish>
  void multiply(IScheduler& scheduler, const IntegerEpilogue& epilogue, const Finish& finish) const {
    constexpr int64_t kChunkColumns = 128;
    const ITensorHandle& x = *this->data_.inputs.front();
    const ITensorHandle& weights = *this->data_.inputs[kWeightsInput];
    const int64_t depth = x.info().channels();
    const auto output_size = static_cast<int64_t>(size_of(this->data_.outputs.front()->info().type));
    const int64_t chunks = ceil_div(columns_, kChunkColumns);
    const int64_t chunk_lanes = depth * std::min(columns_, kChunkColumns) / int64_t{sizeof(int32_t)};
    for_each_range(scheduler, element_count(batch_.output) * chunks, chunk_lanes, [&](int64_t first, int64_t end, int) {
      for (int64_t chunk = first; chunk < end; ++chunk) {
        const int64_t product = chunk / chunks;
        const int64_t column = chunk % chunks * kChunkColumns;
        const int64_t count = std::min(columns_ - column, kChunkColumns);
        const auto own = [&](const auto* table) { return table != nullptr ? table + column : nullptr; };
        kernels_.integer_layers.weigh_byte_rows(
            {.depth = depth,
             .count = count,
             .vector = rows_from(read_bytes(x), batch_.source(batch_.a, product)).data,
             .flip = static_cast<uint8_t>(flipped_.flip),
             .zero_point = flipped_.zero_point,
             .matrix = rows_from(read_bytes(weights), batch_.source(batch_.b, product) * depth, column),
             .is_signed = weights.info().type == DataType::Int8,
             .matrix_zero_points = &weight_zero_points_[column],
             .epilogue = {own(epilogue.offsets), own(epilogue.multipliers), epilogue.range,
                          rows_from(epilogue.output, product, column * output_size), own(epilogue.bias)}});
        finish(product, column, count);
      }
    });
  }

  FlippedInput flipped_;
  int64_t columns_;
  std::vector<int32_t> weight_zero_points_;

 private:
  const Kernels& kernels_;
  Batch batch_;
};

class QuantizedVectorProduct final : public ByteVectorProduct<MatMulDescriptor> {
 public:
  QuantizedVectorProduct(Queue queue, const Kernels* kernels, const Batch& batch, const IntegerArithmetic& arithmetic)
      : ByteVectorProduct(std::move(queue), *kernels, batch, arithmetic.weight_zero_points),
        tables_(arithmetic, kernels->tiles.lanes, columns_) {
    flipped_.set_zero_point(arithmetic.input_zero_points[0]);
  }

  void execute(IScheduler& scheduler) override {
    multiply(scheduler, tables_.update(data_), [](int64_t /*row*/, int64_t /*column*/, int64_t /*count*/) {});
  }

 private:
  RequantizationTables tables_;
};

class DynamicVectorProduct final : public ByteVectorProduct<DynamicMatMulDescriptor> {
 public:
  DynamicVectorProduct(Queue queue, const Kernels* kernels, const Batch& batch, const DynamicArithmetic& arithmetic)
      : ByteVectorProduct(std::move(queue), *kernels, batch, arithmetic.weight_zero_points),
        tables_(data_, *kernels, data_.parameters.epilogue, kernels->tiles.lanes) {}

  void execute(IScheduler& scheduler) override {
    const IntegerEpilogue epilogue = tables_.update(flipped_, nullptr);
    // A row factor is the middle of the weights' type, less their zero point.
    const int32_t middle = data_.inputs[kWeightsInput]->info().type == DataType::UInt8 ? 128 : 0;
    std::ranges::transform(tables_.row_factors(), weight_zero_points_.begin(),
                           [middle](int32_t factor) { return middle - factor; });
    multiply(scheduler, epilogue, [this](int64_t row, int64_t column, int64_t count) {
      tables_.finish(1, count, epilogue_from(tables_.rest(), row, column));
    });
  }

 private:
  DynamicTables tables_;
};

TypedProductKernel find_typed_product(const Request& request) {
  const TypedProductKernels& kernels = request.kernels().typed_products;
  const DataType type = request.input().type;
  if (type == DataType::Float32) {
    const int64_t depth = request.input().channels();
    const bool is_small = depth > 0 && std::max(depth, request.output().channels()) <= kNarrowProductSide;
    return is_small ? kernels.narrow_float32 : nullptr;
  }
  if (type == DataType::Float64) {
    return kernels.float64;
  }
  return !is_integer(type) || size_of(type) < 4 ? nullptr : size_of(type) == 4 ? kernels.int32 : kernels.int64;
}

/// The rows of each product, if its right operand would have to be packed in each run, and otherwise INT64_MAX.
int64_t rows_for_each_packing(const Request& request, const Batch& batch) {
  const TensorInfo& output = request.output();
  return request.graph.constant(request.node.inputs[1]) || request.input().channels() == 0
             ? INT64_MAX
             : output.elements() / output.channels() / element_count(batch.output);
}

}  // namespace

std::optional<Offer> offer_unpacked(const Request& request, const MatMulDescriptor& product, const Batch& batch) {
  if (product.quantized) {
    const bool has_bytes = size_of(request.input().type) == 1 && size_of(request.input(kWeightsInput).type) == 1 &&
                           (size_of(request.output().type) == 1 || product.quantized->multipliers.empty());
    if (!has_bytes || product.transpose_b || rows_for_each_packing(request, batch) != 1) {
      return std::nullopt;
    }
    return offer_of<QuantizedVectorProduct>(Method::Unpacked, product, &request.kernels(), batch, *product.quantized);
  }
  const TypedProductKernel kernel = find_typed_product(request);
  if (kernel != nullptr && !has_epilogue(product, request.node.inputs.size())) {
    return offer_of<TypedProduct>(Method::Unpacked, product, kernel, batch);
  }
  const int64_t rows = rows_for_each_packing(request, batch);
  if (request.input().type == DataType::Float32 &&
      (rows <= cost::kMostUnpackedRows || (rows != INT64_MAX && request.output().channels() == 1))) {
    return offer_of<VectorProduct>(Method::Unpacked, product, &request.kernels(), batch);
  }
  return std::nullopt;
}

std::optional<Offer> offer_unpacked(const Request& request, const DynamicMatMulDescriptor& product,
                                    const Batch& batch) {
  if (product.transpose_b || rows_for_each_packing(request, batch) != 1) {
    return std::nullopt;
  }
  return offer_of<DynamicVectorProduct>(Method::Unpacked, product, &request.kernels(), batch, product.dynamic);
}

}  // namespace tercel::cpu
