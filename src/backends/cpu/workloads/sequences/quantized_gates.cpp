#include "backends/cpu/workloads/sequences/quantized_gates.h"

#include <algorithm>

#include "backends/cpu/workloads/elementwise/dynamic_quantize.h"

namespace tercel::cpu {
namespace {

WeightMatrices gate_matrix(const TensorInfo& weights) {
  return {.groups = 1,
          .taps = 1,
          .channels = weights.channels(),
          .columns = weights.shape[0],
          .channel_stride = 1,
          .column_stride = weights.channels()};
}

const ProductKernel& kernel_for_one_row(const Kernels& kernels, const WeightMatrices& matrix) {
  return cost::choose_product_kernel(kernels, {.input = kInt8,
                                               .weights = kInt8,
                                               .channels = matrix.channels,
                                               .columns = matrix.columns,
                                               .most_rows = 1,
                                               .spread = InputSpread::NearZeroPoint});
}

}  // namespace

QuantizedGateProduct::QuantizedGateProduct(const Request& request, const LstmDescriptor& lstm)
    : QuantizedGateProduct(request, lstm, gate_matrix(request.input(Recurrence::kWeightsInput))) {}

QuantizedGateProduct::QuantizedGateProduct(const Request& request, const LstmDescriptor& lstm,
                                           const WeightMatrices& matrix)
    : kernels_(&request.kernels()),
      gemm_(*kernels_, kernel_for_one_row(*kernels_, matrix)),
      weights_(request, lstm.weight_zero_points, matrix, gemm_.kernel()),
      row_factors_(weights_.row_factors()),
      no_bias_(round_up(matrix.columns, weights_.layout().lanes)) {}

size_t QuantizedGateProduct::reserve_scratch(size_t own_bytes, const Target& target) {
  scratch_offset_ = round_up(static_cast<int64_t>(own_bytes), 64);
  return scratch_offset_ + scratch().total_bytes(target);
}

void QuantizedGateProduct::run(IScheduler& scheduler, const QueueDescriptor& queue, Rows<const float> hidden,
                               Rows<float> sums) const {
  const int64_t loads = weights_.depth() * weights_.columns() / weights_.layout().lanes;
  for_each_range(scheduler, queue.inputs[0]->shape()[1], loads, [&](int64_t first, int64_t end, int thread) {
    for (int64_t sequence = first; sequence < end; ++sequence) {
      multiply(queue, rows_from(hidden, sequence).data, rows_from(sums, sequence).data,
               scratch().of<int32_t>(queue, thread) + scratch_offset_ / 4);
    }
  });
}

void QuantizedGateProduct::multiply(const QueueDescriptor& queue, const float* hidden, float* sums,
                                    int32_t* scratch) const {
  int32_t* offsets = scratch;
  auto* steps = reinterpret_cast<float*>(scratch + table_size());
  int32_t* staged = scratch + 2 * table_size();
  auto* integers = reinterpret_cast<uint8_t*>(staged + row_size());
  const int64_t width = weights_.channels();
  const DynamicRange range = quantize_dynamically(*kernels_, width, hidden, integers);

  const NumberType input = gemm_.kernel().input;
  const bool flips = input == kInt8;
  std::fill_n(staged, weights_.layout().depth + weights_.layout().lanes, 0);
  (input == kInt16 ? kernels_->integer_layers.widen : kernels_->integer_layers.copy)(
      {1, width, {integers, 0}, {reinterpret_cast<uint8_t*>(staged), 0}, static_cast<uint16_t>(flips ? 0x8080 : 0)});
  const RowStaging& staging = gemm_.kernel().staging;
  const int32_t staged_zero_point = range.zero_point - (flips ? 128 : 0);
  if (staging.rewrite != nullptr) {
    staging.rewrite({1, weights_.depth(), width, staged_zero_point, {staged, 0}});
  }

  const auto* packed = packed_weights<std::byte>(queue);
  const int64_t* column_sums = IntegerWeights::column_sums(packed);
  const float* scales = read_rows(queue.inputs[LstmDescriptor::kWeightScalesInput]).data;
  const auto zero_point = static_cast<uint32_t>(staging.takes_off_zero_point ? 0 : staged_zero_point);
  const int64_t columns = weights_.columns();
  for (int64_t column = 0; column < columns; ++column) {
    offsets[column] = static_cast<int32_t>(0U - zero_point * static_cast<uint32_t>(column_sums[column]));
    steps[column] = range.scale * scales[column];
  }
  gemm_(IntegerGemmArgs{.rows = 1,
                        .columns = columns,
                        .depth = weights_.depth(),
                        .input = {staged, 0},
                        .weights = reinterpret_cast<const int32_t*>(packed + weights_.panel_offset(0, 0, 0)),
                        .panel_depth = weights_.layout().depth,
                        .row_factors = row_factors_.empty() ? nullptr : row_factors_.data(),
                        .epilogue = {.offsets = offsets,
                                     .multipliers = steps,
                                     .output = {reinterpret_cast<uint8_t*>(sums), 0},
                                     .bias = no_bias_.data()}});
}

}  // namespace tercel::cpu
