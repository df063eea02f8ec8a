#pragma once

#include <vector>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/layers.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// The arithmetic of a dynamically quantized layer: one whose zero points and scales are tensors, since DynamicQuantize
/// finds them at run time. Its inputs are
///
///     x, weights, [bias], [residual], zero point, [weight zero points], [scale], [input scale], [floored bias]
///
/// x and the weights are int8 or uint8. A zero point has its operand's type and rank, and broadcasts to it, but is the
/// same all along a sum. The layer takes the int32 sums of (x - zero point) * (weight - weight zero point), which wrap.
/// Without a scale those are its output. With one, the output is float32, and each of these steps is rounded:
///
///     step = input scale * scale
///     epilogue(float32(sum + int32(floor(floored bias / step))) * step)
///
/// The input scale is [1], the scale [1] or [output channels], and the floored bias [output channels].
struct DynamicArithmetic {
  static constexpr size_t kZeroPointInput = 4;
  static constexpr size_t kWeightZeroPointsInput = 5;
  static constexpr size_t kScaleInput = 6;
  static constexpr size_t kInputScaleInput = 7;
  static constexpr size_t kFlooredBiasInput = 8;

  /// One, or one for each output channel. It must be {0} if there is a tensor of them.
  std::vector<int32_t> weight_zero_points = {0};

  auto fields() const { return std::tie(weight_zero_points); }
  bool operator==(const DynamicArithmetic&) const = default;
};

/// MatMul, with DynamicArithmetic.
struct DynamicMatMulDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "DynamicMatMul";

  bool transpose_b = false;
  Epilogue epilogue = {};
  DynamicArithmetic dynamic = {};

  auto fields() const { return std::tie(transpose_b, epilogue, dynamic); }
  OperationProperties properties() const { return {.sums_products = true}; }
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const {
    return MatMulDescriptor().multiply_adds(inputs, output);
  }
  bool operator==(const DynamicMatMulDescriptor&) const = default;
};

/// Conv, with DynamicArithmetic. x has a single zero point, which is also its padding.
struct DynamicConvolutionDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "DynamicConv";

  Window window = {};
  int64_t groups = 1;
  Epilogue epilogue = {};
  DynamicArithmetic dynamic = {};

  auto fields() const { return std::tie(window, groups, epilogue, dynamic); }
  OperationProperties properties() const { return {.sums_products = true}; }
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const {
    return pixels_times_weights(output, *inputs[1]);
  }
  bool operator==(const DynamicConvolutionDescriptor&) const = default;
};

using DynamicOperations = TypeList<DynamicMatMulDescriptor, DynamicConvolutionDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
