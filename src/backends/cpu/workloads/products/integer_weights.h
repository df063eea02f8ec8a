#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/kernels/products/integer_layers.h"
#include "backends/cpu/workloads/products/product.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {

/// The packed weights of a quantized product: the int64 sum of each column less its zero point, and then panels of
/// lanes, each with the weights that meet one int32 of the input.
///
/// For int16 weights the zero points are taken off. A 16-bit weight would then not fit, so it is split into two
/// digits of at most 255 in size, which lie in two planes of panels. As bytes the weights keep their zero
/// points, and both move by 128 if the kernel wants the other signedness.
///
/// Groups with few columns are merged until they fill a vector, with weights that stand for 0 between them.
class IntegerWeights {
 public:
  /// The second plane counts this many times.
  static constexpr int32_t kPlaneFactor = 256;

  IntegerWeights(const Request& request, std::vector<int32_t> zero_points, WeightMatrices matrices,
                 const ProductKernel& kernel);

  int64_t matrices() const { return source_.count; }
  int64_t planes() const { return static_cast<int64_t>(size_of(type_)); }

  // After merging.
  int64_t groups() const { return source_.groups / merged_; }
  int64_t channels() const { return source_.channels * merged_; }
  int64_t columns() const { return layout_.columns; }

  /// In lanes, up to a whole step. The layout's depth also has the padding that the kernel asks for.
  int64_t depth() const {
    return ceil_div(round_up(source_.taps * channels(), kernel_->packing.step), values_per_lane(*kernel_));
  }

  const PanelLayout& layout() const { return layout_; }

  /// What the middle of a byte's range is packed as.
  int32_t byte_middle() const { return kernel_->weights == kUInt8 ? 128 : 0; }

  /// For IntegerGemmArgs. Empty if there is no need for them.
  std::vector<int32_t> row_factors() const;

  Packing packing() const;

  /// [matrices, all groups' columns]
  static const int64_t* column_sums(const void* packed) { return static_cast<const int64_t*>(packed); }

  /// Bytes before the panel that starts at `column` of a group.
  int64_t panel_offset(int64_t matrix, int64_t group, int64_t column, int64_t plane = 0) const {
    return sums_bytes_ + layout_.offset((matrix * groups() + group) * planes() + plane, column) * lane_bytes();
  }

 private:
  bool has_bytes() const { return kernel_->weights.bits == 8; }
  int64_t lane_bytes() const { return values_per_lane(*kernel_) * kernel_->weights.bits / 8; }
  int32_t byte_zero_point(int64_t output_channel) const;

  template <typename T, typename Value>
  void read_column(const T* weights, int64_t matrix, int64_t output_channel, int64_t first,
                   std::span<Value> values) const;

  template <typename T>
  void pack_from_rows(Rows<const T> matrix, int64_t first_channel, int64_t count, std::byte* panel,
                      int64_t* sums) const;

  template <typename T>
  void pack_panel(const T* weights, int64_t index, std::byte* packed) const;

  WeightMatrices source_;
  DataType type_;
  std::vector<int32_t> zero_points_;
  const ProductKernel* kernel_;
  const IntegerLayerKernels* layer_kernels_;
  int64_t merged_;
  PanelLayout layout_;
  int64_t sums_bytes_;
};

}  // namespace tercel::cpu
