#pragma once

// The integer kernels take a layer's zero points and scales from tables with an entry for each output channel
// (kernels/products/integer_gemm.h). So a dynamically quantized layer runs on the same kernels, and the same packed
// weights, as any other: it only has to fill in those tables at the start of each execution.

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/workloads/products/integer_layer.h"

namespace tercel::cpu {

/// The zero points to pack a dynamic layer's weights with. Where a tensor has the true ones, the middle of their type
/// stands in.
std::vector<int32_t> packed_zero_points(const Request& request);

class DynamicTables {
 public:
  /// There are offsets for each of `matrices` weight matrices. The tables are padded by a vector of `lanes`.
  /// Packing has turned the middle of the weights' type into `packed_middle`.
  DynamicTables(const QueueDescriptor& queue, const Kernels& kernels, const Epilogue& epilogue, int64_t lanes,
                int64_t matrices = 1, int32_t packed_middle = 0);

  /// Sets the input's zero point, and returns the epilogue of the whole layer at its handles' present addresses, with
  /// the first matrix's offsets and no residual. `column_sums` is null if the kernel takes the zero point off itself.
  IntegerEpilogue update(FlippedInput& input, const int64_t* column_sums);

  /// For a tensor of weight zero points, and otherwise empty. `update` fills them in.
  std::span<const int32_t> row_factors() const { return row_factors_; }

  /// What the kernel's epilogue leaves to do: the residual and the activation.
  const FloatEpilogue<float>& rest() const { return rest_; }

  /// Applies a part of `rest` to the outputs, while they are still in the cache.
  void finish(int64_t rows, int64_t columns, const FloatEpilogue<float>& part) const;

 private:
  void update_offsets(int64_t zero_point, const int64_t* column_sums);
  void update_scales();

  const QueueDescriptor& queue_;
  const Kernels& kernels_;
  const Epilogue& epilogue_;
  int64_t channels_;
  int64_t matrices_;
  int32_t packed_middle_;
  std::vector<int32_t> offsets_;
  std::vector<int32_t> row_factors_;
  std::vector<float> steps_;  // Empty if the layer gives its sums.
  std::vector<float> bias_;
  FloatEpilogue<float> rest_ = {};
};

}  // namespace tercel::cpu
