#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tercel/quantization.h"
#include "tercel/sdk/descriptors/base.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// Makes an operation work on 8- or 16-bit integers that stand for reals. It accumulates exactly, on its operands less
/// their zero points, and then requantizes the sum. docs/quantization.md gives the arithmetic of each.
struct IntegerArithmetic {
  /// Of the first operand, and of the second for a Binary.
  std::array<int32_t, 2> input_zero_points = {};

  /// Of a convolution's or matrix product's second operand: one, or one for each output channel.
  std::vector<int32_t> weight_zero_points = {};

  /// From the sum's scale to the output's. A layer has one, or one for each output channel; Add and Sub have one for
  /// each operand; Softmax has the input's scale and then the output's reciprocal; the others have one.
  /// A layer on 8-bit data may have none, and then gives its int32 sums as they are.
  std::vector<double> multipliers = {};

  DataType output_type = DataType::Int32;
  int32_t output_zero_point = 0;
  int32_t output_min = 0;  ///< Within the type. A clamp that follows the operation narrows these two.
  int32_t output_max = 0;

  bool operator==(const IntegerArithmetic&) const = default;
};

/// float32 x -> round(x / scale) + zero_point, saturated to an integer type of up to 32 bits. The division is in
/// float32, ties go to even, and NaN gives the zero point.
struct QuantizeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Quantize";

  DataType type = DataType::Int8;
  Quantization quantization = {};

  auto fields() const { return std::tie(type, quantization); }
  bool permute_axes(const PermutationVector& order) {
    quantization.axis = quantization.is_per_tensor() ? 0 : order[quantization.axis];
    return true;
  }
  bool operator==(const QuantizeDescriptor&) const = default;
};

/// integer x -> float32(x - zero_point) * scale. The subtraction is exact.
struct DequantizeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Dequantize";

  Quantization quantization = {};

  auto fields() const { return std::tie(quantization); }
  bool permute_axes(const PermutationVector& order) {
    quantization.axis = quantization.is_per_tensor() ? 0 : order[quantization.axis];
    return true;
  }
  bool operator==(const DequantizeDescriptor&) const = default;
};

/// 8- or 16-bit x, table of 256 or 65,536 8- or 16-bit integers -> the table's entry at x's bits, read as unsigned.
struct LookupDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Lookup";

  OperationProperties properties() const { return {.permuted_inputs = {0}}; }
  bool permute_axes(const PermutationVector& /*order*/) { return true; }
  bool operator==(const LookupDescriptor&) const = default;
};

/// float32 x -> x as uint8, with the float32 scale and the uint8 zero point that just cover its range and 0. Those two
/// have no axes. A tensor of zeros gets the scale 1.
struct DynamicQuantizeDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "DynamicQuantize";

  bool permute_axes(const PermutationVector& /*order*/) { return true; }
  bool operator==(const DynamicQuantizeDescriptor&) const = default;
};

using QuantizationOperations =
    TypeList<QuantizeDescriptor, DequantizeDescriptor, LookupDescriptor, DynamicQuantizeDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
