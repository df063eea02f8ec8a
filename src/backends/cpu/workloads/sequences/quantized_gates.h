#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/workloads/products/gemm_caller.h"
#include "backends/cpu/workloads/products/integer_weights.h"

namespace tercel::cpu {

/// The recurrent product of an Lstm that has 8-bit weights. Each sequence's hidden state has a range of its own, so
/// each is a product of one row.
class QuantizedGateProduct {
 public:
  QuantizedGateProduct(const Request& request, const LstmDescriptor& lstm);

  Packing packing() const { return weights_.packing(); }

  /// The product's scratch follows `own_bytes` of the caller's. Returns the size of both.
  size_t reserve_scratch(size_t own_bytes, const Target& target);

  void run(IScheduler& scheduler, const QueueDescriptor& queue, Rows<const float> hidden, Rows<float> sums) const;

 private:
  QuantizedGateProduct(const Request& request, const LstmDescriptor& lstm, const WeightMatrices& matrix);

  void multiply(const QueueDescriptor& queue, const float* hidden, float* sums, int32_t* scratch) const;

  // A thread's scratch holds the offsets, the steps, the staged row and the quantized one. These count int32.
  int64_t table_size() const { return std::ssize(no_bias_); }
  int64_t row_size() const {
    return round_up(staged_row_stride(gemm_.kernel(), weights_.layout().depth) + weights_.layout().lanes, 16);
  }
  ThreadScratch scratch() const { return ThreadScratch((2 * table_size() + 2 * row_size()) * 4); }

  const Kernels* kernels_;
  GemmCaller gemm_;
  IntegerWeights weights_;
  std::vector<int32_t> row_factors_;
  std::vector<float> no_bias_;
  int64_t scratch_offset_ = 0;
};

}  // namespace tercel::cpu
