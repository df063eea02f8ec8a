#pragma once

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/elementwise.h"
#include "tercel/sdk/descriptors/quantization.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// How a window slides along one spatial axis.
struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// From the first tap to the last.
  int64_t span() const { return (kernel - 1) * dilation + 1; }

  bool operator==(const WindowAxis&) const = default;
};

/// One to three spatial axes, outermost first. They lie between the batch axis and the channels, which come last.
using Window = PerAxis<WindowAxis, 3>;

/// Ends a convolution or matrix product: activation(sum + bias + residual). Its optional inputs follow the operands:
/// the bias is [output channels], and the residual has the output's shape.
///
/// With integer arithmetic there is only the bias: int32 at the sum's scale, or int64 for a 16-bit input. Padding is
/// the input's zero point, and an 8-bit input's sums wrap at 32 bits.
struct Epilogue {
  static constexpr size_t kBiasInput = 2;
  static constexpr size_t kResidualInput = 3;

  ElementwiseUnaryDescriptor activation = {};
  bool residual_last = false;  ///< activation(sum + bias) + residual

  bool operator==(const Epilogue&) const = default;
};

/// The multiply-adds of a convolution, in which each pixel of `image` meets every weight.
inline double pixels_times_weights(const TensorInfo& image, const TensorInfo& weights) {
  const int64_t pixels = image.channels() == 0 ? 0 : image.elements() / image.channels();
  return static_cast<double>(pixels) * static_cast<double>(weights.elements());
}

/// x [N, spatial..., C], weights [O, kernel..., C / groups], [bias], [residual] -> [N, spatial..., O], on floats.
struct ConvolutionDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Conv";

  Window window = {};
  int64_t groups = 1;
  Epilogue epilogue = {};
  std::optional<IntegerArithmetic> quantized = {};

  auto fields() const { return std::tie(window, groups, epilogue, quantized); }
  OperationProperties properties() const { return {.sums_products = true, .float16_safe = true}; }
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const {
    return pixels_times_weights(output, *inputs[1]);
  }
  bool has_integer_form(const Shape& /*input*/) const { return true; }
  bool operator==(const ConvolutionDescriptor&) const = default;
};

/// The inputs of Conv, in the same layouts. Along an axis, input i adds tap k to output
/// i * stride + k * dilation - pad_before, of (extent - 1) * stride + span - pad_before - pad_after outputs. So pads
/// crop, and a negative one extends the output.
struct TransposeConvolutionDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "ConvTranspose";

  Window window = {};
  int64_t groups = 1;
  Epilogue epilogue = {};
  std::optional<IntegerArithmetic> quantized = {};

  auto fields() const { return std::tie(window, groups, epilogue, quantized); }
  OperationProperties properties() const { return {.sums_products = true, .float16_safe = true}; }
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& /*output*/) const {
    return pixels_times_weights(*inputs[0], *inputs[1]);
  }
  bool has_integer_form(const Shape& /*input*/) const { return true; }
  bool operator==(const TransposeConvolutionDescriptor&) const = default;
};

/// a [..., M, K], b [..., K, N], [bias], [residual] -> [..., M, N]. Either b is a matrix, or the ranks are equal and
/// the leading axes broadcast.
struct MatMulDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "MatMul";

  bool transpose_b = false;  ///< b is [..., N, K].
  Epilogue epilogue = {};
  std::optional<IntegerArithmetic> quantized = {};

  auto fields() const { return std::tie(transpose_b, epilogue, quantized); }
  OperationProperties properties() const { return {.sums_products = true, .float16_safe = true}; }
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const {
    return static_cast<double>(output.elements()) * static_cast<double>(inputs[0]->channels());
  }
  bool has_integer_form(const Shape& /*input*/) const { return true; }
  bool operator==(const MatMulDescriptor&) const = default;
};

enum class PoolingOperation : uint8_t {
  Max,      ///< NaN if any tap is. Padding is never chosen; a window of nothing else gives the lowest finite value.
  Average,  ///< On floats. A window with nothing to count gives 0.
  ArgMax,   ///< int64: the first maximum's row-major position among the spatial axes of its image.
};

/// x [N, spatial..., C] -> [N, spatial..., C].
struct PoolingDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Pool";

  PoolingOperation operation = PoolingOperation::Max;
  Window window = {};
  bool ceil_mode = false;      ///< Keeps a last window that overhangs, unless it starts in the end padding.
  bool count_padding = false;  ///< Padding counts in the divisor. What overhangs the padding never does.
  std::optional<IntegerArithmetic> quantized = {};  ///< For Average.

  auto fields() const { return std::tie(operation, window, ceil_mode, count_padding, quantized); }
  OperationProperties properties() const {
    const bool picks = operation == PoolingOperation::Max;
    return {.moved_inputs = picks ? InputSet{0} : InputSet(), .compares = picks, .float16_safe = true};
  }
  bool has_integer_form(const Shape& /*input*/) const { return operation == PoolingOperation::Average; }
  bool operator==(const PoolingDescriptor&) const = default;
};

/// x [planes, taps, windows] -> [planes, image...]. The window slides over the image as in Conv, and each of its taps,
/// at each of its places, is added to the pixel under it. Both are numbered in row-major order.
struct Col2ImDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "Col2Im";

  Window window = {};
  Shape image = {};

  auto fields() const { return std::tie(window, image); }
  bool operator==(const Col2ImDescriptor&) const = default;
};

using LayerOperations = TypeList<ConvolutionDescriptor, TransposeConvolutionDescriptor, MatMulDescriptor,
                                 PoolingDescriptor, Col2ImDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
