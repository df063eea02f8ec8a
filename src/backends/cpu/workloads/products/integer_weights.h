#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/kernels/products/integer_layers.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {

/// Where the weight matrices of a quantized product lie in its second operand. Each has [taps, channels] rows and
/// `columns` columns for each group.
struct WeightMatrices {
  /// The offset of a tap whose weights all stand for 0.
  static constexpr int64_t kAbsent = -1;

  int64_t groups;
  int64_t taps;
  int64_t channels;
  int64_t columns;
  int64_t channel_stride;
  int64_t column_stride;
  std::vector<int64_t> tap_offsets;  ///< [matrices, taps]

  int64_t count() const { return std::ssize(tap_offsets) / taps; }
};

/// The fastest product for a layer whose groups have this many inputs and outputs.
const WordProduct& word_product_for(const Request& request, const IntegerArithmetic& arithmetic, int64_t channels,
                                    int64_t columns, int64_t taps);

/// Weight matrices as panels of words, after the int64 sum of each column less its zero point.
///
/// int16 values are less their zero points. A 16-bit weight would not fit, so it is two halves of at most 255 in size,
/// in two planes of panels. Bytes are int8, to which uint8 and its zero points are moved by taking 128.
///
/// Groups with few columns are merged until they fill a vector, with weights that stand for 0 between them.
class IntegerWeights {
 public:
  /// The second plane counts this many times.
  static constexpr int32_t kPlaneFactor = 256;

  IntegerWeights(const Request& request, const IntegerArithmetic& arithmetic, WeightMatrices matrices);

  const WordProduct& product() const { return *product_; }
  bool has_bytes() const { return values_per_word_ == 4; }
  int64_t matrices() const { return source_.count(); }
  int64_t planes() const { return static_cast<int64_t>(size_of(type_)); }

  // After merging.
  int64_t groups() const { return source_.groups / merged_; }
  int64_t channels() const { return source_.channels * merged_; }
  int64_t columns() const { return layout_.columns; }
  int64_t words() const {
    return ceil_div(round_up(source_.taps * channels(), product_->values_in_step), values_per_word_);
  }
  int64_t panel_words() const { return layout_.depth; }  ///< With the zeros that fill the product's last block.

  /// For IntegerGemmArgs. Empty if there is no need for them.
  std::vector<int32_t> row_factors() const;

  Packing packing() const;

  /// [matrices, all groups' columns]
  static const int64_t* column_sums(const void* packed) { return static_cast<const int64_t*>(packed); }

  /// Bytes before the panel that starts at `column` of a group.
  int64_t panel_offset(int64_t matrix, int64_t group, int64_t column, int64_t plane = 0) const {
    return sums_bytes_ +
           layout_.offset((matrix * groups() + group) * planes() + plane, column) * int64_t{sizeof(int32_t)};
  }

 private:
  int32_t byte_zero_point(int64_t output_channel) const;

  template <typename T>
  void read_column(const T* weights, int64_t matrix, int64_t output_channel, int64_t first,
                   std::span<int32_t> values) const;

  template <typename T>
  void pack_panel(const T* weights, int64_t index, std::byte* packed) const;

  WeightMatrices source_;
  DataType type_;
  std::vector<int32_t> zero_points_;
  const WordProduct* product_;
  int64_t values_per_word_;
  int64_t merged_;
  PanelLayout layout_;
  int64_t sums_bytes_;
};

}  // namespace tercel::cpu
