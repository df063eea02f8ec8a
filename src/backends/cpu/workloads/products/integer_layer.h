#pragma once

// What quantized convolutions and matrix products have in common: the input's zero point, and the epilogue.

#include <string>
#include <vector>

#include "backends/cpu/kernels/products/integer_layers.h"
#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// An input as the kernels take it: uint8, int8 or int16, which the others become when their top bit is flipped.
struct FlippedInput {
  /// `padding_values` is the most that are read at once.
  FlippedInput(DataType type, int32_t input_zero_point, int64_t padding_values, bool signed_bytes = false);

  /// As the input has it, before the flip.
  void set_zero_point(int32_t input_zero_point);

  uint16_t flip = 0;
  int32_t zero_point = 0;        ///< After the flip.
  std::vector<uint8_t> padding;  ///< The zero point over and over, before the flip.

 private:
  size_t value_bytes_;
  int32_t shift_ = 0;  // What the flip adds to a value.
};

/// Holds the per-channel tables of an 8-bit layer's epilogue.
class RequantizationTables {
 public:
  /// There are offsets for each of `matrices` weight matrices. The tables are padded by a vector of `lanes`. If the
  /// weights and the bias `are_constant`, the offsets are worked out only once.
  RequantizationTables(const IntegerArithmetic& arithmetic, int64_t lanes, int64_t channels, int64_t matrices = 1,
                       bool are_constant = false);

  /// The epilogue of the whole layer at its handles' present addresses, with the first matrix's offsets. Each offset is
  /// the bias, less `zero_point` times the column's sum if there are any.
  IntegerEpilogue update(const QueueDescriptor& queue, const int64_t* column_sums = nullptr, int32_t zero_point = 0);

 private:
  void find_offsets(const ITensorHandle* bias, const int64_t* column_sums, int32_t zero_point);

  int64_t channels_;
  int64_t matrices_;
  bool are_constant_;
  bool has_offsets_ = false;
  OutputRange range_;
  std::vector<int32_t> offsets_;
  std::vector<float> multipliers_;
};

inline bool has_constant_weights_and_bias(const Request& request) {
  const ValueId bias = request.node.optional_input(Epilogue::kBiasInput);
  return request.graph.constant(request.node.inputs[1]) && (bias == kNoValue || request.graph.constant(bias));
}

/// For the layout of a Packing.
template <typename T>
std::string numbers_text(const std::vector<T>& numbers) {
  std::string listed;
  for (const T number : numbers) {
    listed += ' ' + std::to_string(number);
  }
  return listed;
}

}  // namespace tercel::cpu
