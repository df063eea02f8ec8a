#pragma once

// The epilogue of a layer with 16-bit ("wide") inputs, which requantizes in fixed point
// (graph/definitions/requantize.h). Vectors take the sums that fit 32 bits, as those of real layers do.

#include <vector>

#include "backends/cpu/kernels/elementwise/typed_kernels.h"
#include "backends/cpu/workloads/offers.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {

class WideEpilogue {
 public:
  /// There are offsets for each of `matrices` weight matrices.
  WideEpilogue(const Kernels& kernels, const IntegerArithmetic& arithmetic, int64_t channels, int64_t matrices = 1);

  /// Each offset is the bias, less `zero_point` times the column's sum if there are any.
  void update(const QueueDescriptor& queue, const int64_t* column_sums = nullptr, int64_t zero_point = 0);

  /// For int32 or int64 sums, whose first column is `channel`. The output's stride counts bytes.
  template <typename Sum>
  void apply(int64_t rows, int64_t columns, Rows<const Sum> sums, int64_t matrix, int64_t channel,
             Rows<uint8_t> output) const;

 private:
  const TypedKernelTable& kernels_;
  const IntegerArithmetic& arithmetic_;
  int64_t channels_;
  std::vector<int64_t> offsets_;
  std::vector<Requantizer> requantizers_;
  std::vector<int64_t> mantissas_;
  std::vector<uint64_t> shifts_;
  bool has_short_shifts_ = true;
};

}  // namespace tercel::cpu
