#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "formats/onnx/node.h"

// The scales and zero points that nodes take as inputs, and the conversions that they define.

namespace tercel::onnx {

/// Longer lists stay tensors.
inline constexpr int64_t kMaxListedScales = int64_t{1} << 20;

/// Absent zero points are 0, and a single scale or zero point serves each entry of the other list. Nothing is checked.
Quantization listed_quantization(const ConstTensorHandle& scales, const ConstTensorHandle* zero_points);

/// What shares a scale, where a tensor has more than one.
struct Granularity {
  int64_t axis = 1;
  int64_t block_size = 0;
};

/// How one tensor's integers stand for reals. Its errors name the tensor.
class Scaling {
 public:
  /// Without a scale it is 1, and without a zero point 0. If the tensor `is_widened` from a narrow type, its "integers"
  /// may be floats.
  Scaling(Builder& b, std::string_view tensor, const TensorInfo& integers, Value scale, Value zero_point,
          Granularity granularity, bool is_widened = false);

  /// Whether the parameters are constant, and for the whole tensor or along one axis, as descriptors hold them.
  bool is_listed() const { return !listed_.scales.empty(); }
  const Quantization& listed() const { return listed_; }

  /// The zero point in the integers' type, shaped to broadcast to them.
  Value zero_point() const;

  /// Parameters that are not listed stay data, so neither of these makes a graph break.
  Value dequantize(const Value& integers) const;
  Value quantize(const Value& reals, DataType precision = DataType::Float32) const;

  /// reals / scale + zero point, in float32.
  Value unrounded(const Value& reals) const;

 private:
  void check_shape(const Value& parameter, std::string_view role) const;
  void list_parameters();
  Value spread(const Value& parameter) const;

  Builder& builder_;
  TensorInfo integers_;
  Value scale_;
  Value zero_point_;
  Granularity granularity_;
  Quantization listed_;
};

/// Throws if a constant scale is anywhere not finite.
void check_scales(Builder& b, const Value& scale);

}  // namespace tercel::onnx
