#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/flex_options.h"
#include "formats/tflite/operators.h"
#include "graph/definitions/window.h"

namespace tercel::tflite {
namespace {

using schema::Padding;

// A dynamic-range 1x1 convolution with fewer weights takes longer to round each pixel than integers save on it.
constexpr int64_t kLeastRoundedPointwiseWeights = 8192;

bool is_same(Padding padding) {
  if (padding != Padding::SAME && padding != Padding::VALID) {
    invalid("the padding is {}, but must be SAME (0) or VALID (1)", static_cast<int>(padding));
  }
  return padding == Padding::SAME;
}

/// `window`, with the pads that it has on `x`.
Window padded(Window window, Padding padding, const Value& x) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    check_window_axis(window[axis]);
    if (is_same(padding)) {
      pad_same(window[axis], x.shape()[axis + 1]);
    }
  }
  return window;
}

/// Applies a convolution or a pooling. If the window does not fit along some axis, the result is an empty tensor.
Value apply_windowed(Builder& b, const auto& descriptor, const std::vector<Value>& operands, int64_t channels) {
  TensorInfo output = operands[0].info();
  output.shape.back() = channels;
  for (size_t axis = 0; axis < descriptor.window.size(); ++axis) {
    const WindowAxis& window = descriptor.window[axis];
    const int64_t travel = output.shape[axis + 1] + window.pad_before + window.pad_after - window.span();
    output.shape[axis + 1] = travel < 0 ? 0 : travel / window.stride + 1;
  }
  const bool fits = std::count(output.shape.begin() + 1, output.shape.end() - 1, 0) == 0;
  return fits ? b.apply(descriptor, operands) : b.literal(output, nullptr);
}

/// `window`, with the kernel size of weights [O, kernel..., I].
Window with_kernel(Window window, const Value& weights) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].kernel = weights.shape()[axis + 1];
    check_window_axis(window[axis]);
  }
  return window;
}

template <typename Options>
Window window_2d(const Options& options) {
  return {{.stride = options.stride_h(), .dilation = options.dilation_h_factor()},
          {.stride = options.stride_w(), .dilation = options.dilation_w_factor()}};
}

Window window_3d(const schema::Conv3DOptions& options) {
  Window window = window_2d(options);
  window.insert(0, {.stride = options.stride_d(), .dilation = options.dilation_d_factor()});
  return window;
}

template <typename Options>
Epilogue epilogue_of(const Options& options) {
  return {.activation = fused_activation(options.fused_activation_function())};
}

Value optional_bias(Builder& b, const TfliteNode& node, size_t index) {
  const Value bias = node.optional_input(index);
  return bias ? b.reshape(bias, {bias.elements()}) : bias;
}

/// The rows that a product takes. For a dynamic-range layer, LiteRT's default kernels (XNNPACK's) give each row a zero
/// point, whatever `asymmetric_quantize_inputs` says. They do not take the old uint8 weights, whose rows have none.
Value product_rows(Builder& b, const TfliteNode& node, const Value& x) {
  const bool has_zero_point = node.input_tensor(1).table->type() != schema::TensorType::UINT8;
  return node.has_dynamic_range(1) ? b.apply(RoundRowsDescriptor{.has_zero_point = has_zero_point}, {x}) : x;
}

Value convolve(Builder& b, const TfliteNode& node, const Value& weights, const Window& window, Padding padding,
               const Epilogue& epilogue) {
  const Value& x = node.input(0, weights.rank());
  const int64_t channels = x.extent(-1);
  const int64_t per_group = weights.extent(-1);
  if (per_group == 0 || channels == 0 || channels % per_group != 0) {
    invalid("the weights expect a multiple of {} input channels, but input {} {} has {}", per_group,
            quote(node.input_tensor(0).name), to_string(x.shape()), channels);
  }
  const ConvolutionDescriptor convolution{
      .window = padded(with_kernel(window, weights), padding, x), .groups = channels / per_group, .epilogue = epilogue};
  const bool is_pointwise = convolution.groups == 1 && convolution.window == Window(window.size(), {});
  if (is_pointwise && node.has_dynamic_range(1) && weights.elements() >= kLeastRoundedPointwiseWeights) {
    return b.apply(
        MatMulDescriptor{.transpose_b = true, .epilogue = epilogue},
        {product_rows(b, node, x), b.reshape(weights, {weights.extent(0), channels}), optional_bias(b, node, 2)});
  }
  return apply_windowed(b, convolution, {x, weights, optional_bias(b, node, 2)}, weights.extent(0));
}

Value import_conv_2d(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::Conv2DOptions>();
  return convolve(b, node, node.input(1, 4), window_2d(options), options.padding(), epilogue_of(options));
}

Value import_depthwise_conv_2d(Builder& b, const TfliteNode& node) {
  // The weights are [1, H, W, C * multiplier]. Their shape settles the multiplier, whose option is often wrong.
  const auto& options = node.options<schema::DepthwiseConv2DOptions>();
  const Value weights = b.transpose(node.input(1, 4), {3, 1, 2, 0});
  return convolve(b, node, weights, window_2d(options), options.padding(), epilogue_of(options));
}

Value import_conv_3d(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::Conv3DOptions>();
  const Value weights = b.transpose(node.input(1, 5), {4, 0, 1, 2, 3});  // From [D, H, W, I, O].
  return convolve(b, node, weights, window_3d(options), options.padding(), epilogue_of(options));
}

/// The extent of a transposed convolution that crops nothing.
int64_t full_extent(const WindowAxis& axis, int64_t extent) {
  return checked_add(checked_mul(extent - 1, axis.stride), axis.span());
}

/// `window`, with the pads by which a transposed convolution takes `x` to `output`. It is the gradient of a
/// convolution from `output` to `x`, so it starts where that one does.
Window cropped(const Window& window, Padding padding, const Value& x, const Shape& output) {
  Window result = window;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (is_same(padding)) {
      pad_same(result[axis], output[axis + 1]);
    }
    result[axis].pad_after =
        full_extent(window[axis], x.shape()[axis + 1]) - result[axis].pad_before - output[axis + 1];
  }
  return result;
}

Value convolve_transposed(Builder& b, const TfliteNode& node, const Value& weights, const Window& window,
                          Padding padding, const Epilogue& epilogue) {
  const Value& x = node.input(2, weights.rank());
  const Shape output = resolve_shape(b, b.reshape(node.input(0), {static_cast<int64_t>(x.rank())}));
  const TransposeConvolutionDescriptor convolution{.window = cropped(with_kernel(window, weights), padding, x, output),
                                                   .epilogue = epilogue};
  return b.apply(convolution, {x, weights, optional_bias(b, node, 3)});
}

Value import_transpose_conv(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::TransposeConvOptions>();
  const Window window{{.stride = options.stride_h()}, {.stride = options.stride_w()}};
  return convolve_transposed(b, node, node.input(1, 4), window, options.padding(), epilogue_of(options));
}

Value import_conv_3d_transpose(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::Conv3DOptions>();
  const Value weights = b.transpose(node.input(1, 5), {3, 0, 1, 2, 4});  // From [D, H, W, O, I].
  return convolve_transposed(b, node, weights, window_3d(options), options.padding(), epilogue_of(options));
}

struct TransposeConvBiasOptions {
  int32_t padding;
  int32_t stride_width;
  int32_t stride_height;
};

/// MediaPipe's transposed convolution, whose options are the bytes of a C struct.
Value import_transpose_conv_bias(Builder& b, const TfliteNode& node) {
  TransposeConvBiasOptions options{};
  constexpr int32_t kSame = 1;
  constexpr int32_t kValid = 2;
  if (node.custom_options().size() < sizeof(options)) {
    invalid("the options have {} bytes, but need {}", node.custom_options().size(), sizeof(options));
  }
  std::memcpy(&options, node.custom_options().data(), sizeof(options));
  if (options.padding != kSame && options.padding != kValid) {
    invalid("the padding is {}, but must be SAME ({}) or VALID ({})", options.padding, kSame, kValid);
  }

  const Value& x = node.input(0, 4);
  const Value& weights = node.input(1, 4);
  Window window = with_kernel({{.stride = options.stride_height}, {.stride = options.stride_width}}, weights);
  if (options.padding == kSame) {
    const Shape output{x.extent(0), checked_mul(x.extent(1), window[0].stride),
                       checked_mul(x.extent(2), window[1].stride), weights.extent(0)};
    window = cropped(window, Padding::SAME, x, output);
  }
  return b.apply(TransposeConvolutionDescriptor{.window = window}, {x, weights, optional_bias(b, node, 2)});
}

Value import_fully_connected(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::FullyConnectedOptions>();
  const Value& x = node.input(0);
  const Value& weights = node.input(1, 2);
  const Value rows = options.keep_num_dims() && x.rank() >= 2 ? x : b.reshape(x, {-1, weights.extent(1)});
  const Value y = b.apply(MatMulDescriptor{.transpose_b = true, .epilogue = epilogue_of(options)},
                          {product_rows(b, node, rows), weights, optional_bias(b, node, 2)});
  return options.keep_num_dims() && x.rank() < 2 ? b.reshape(y, {weights.extent(0)}) : y;
}

std::string_view shuffled_weights(const ParsedOperator& op, const Subgraph& /*subgraph*/) {
  return or_defaults(op.table->builtin_options_as_FullyConnectedOptions()).weights_format() != 0 ? "shuffled weights"
                                                                                                 : "";
}

Value swap_last_axes(Builder& b, const Value& x) {
  if (x.rank() < 2) {
    invalid("an operand is {}, but must have at least two axes", to_string(x.info()));
  }
  PerAxis<int64_t> order;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    order.push_back(static_cast<int64_t>(axis));
  }
  std::swap(order[x.rank() - 2], order.back());
  return b.transpose(x, PermutationVector(order));
}

Value import_batch_matmul(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::BatchMatMulOptions>();
  const Value x = options.adj_x() ? swap_last_axes(b, node.input(0)) : node.input(0);
  const Value& y = node.input(1);
  const size_t rank = std::max(x.rank(), y.rank());
  const Value rows = b.with_rank(x, rank);
  // Only one matrix is kept compressed. A batch of them is multiplied in floats, which rounding would not speed up.
  const bool is_one_matrix = y.rank() >= 2 && y.elements() == y.extent(-2) * y.extent(-1);
  return b.apply(MatMulDescriptor{.transpose_b = options.adj_y()},
                 {is_one_matrix ? product_rows(b, node, rows) : rows, y.rank() == 2 ? y : b.with_rank(y, rank)});
}

Value pool(Builder& b, const TfliteNode& node, PoolingOperation operation, const Value& x) {
  const auto& options = node.options<schema::Pool2DOptions>();
  const Window window{{.kernel = options.filter_height(), .stride = options.stride_h()},
                      {.kernel = options.filter_width(), .stride = options.stride_w()}};
  return apply_windowed(b, PoolingDescriptor{.operation = operation, .window = padded(window, options.padding(), x)},
                        {x}, x.extent(-1));
}

template <PoolingOperation Operation>
Value import_pool(Builder& b, const TfliteNode& node) {
  return activate(b, pool(b, node, Operation, node.input(0, 4)),
                  node.options<schema::Pool2DOptions>().fused_activation_function());
}

Value import_l2_pool(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  return activate(b, b.sqrt(pool(b, node, PoolingOperation::Average, b.mul(x, x))),
                  node.options<schema::Pool2DOptions>().fused_activation_function());
}

constexpr std::string_view kPool3dKeys[] = {"data_format", "ksize", "padding", "strides"};

/// A custom operator with TensorFlow's attributes, whose lists cover all five axes.
template <PoolingOperation Operation>
Value import_pool_3d(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 5);
  const FlexOptions options(node.custom_options());
  const std::string padding = options.string_or_empty("padding");
  const std::string layout = options.string_or_empty("data_format");
  if ((padding != "SAME" && padding != "VALID") || layout != "NDHWC") {
    invalid("the padding is {} and the format {}, but must be SAME or VALID, and NDHWC", quote(padding), quote(layout));
  }
  const std::vector<int64_t> kernel = options.counts("ksize", x.rank());
  const std::vector<int64_t> strides = options.counts("strides", x.rank());
  if (std::max({kernel.front(), kernel.back(), strides.front(), strides.back()}) != 1) {
    invalid("the window is {} with strides {}, but both must be 1 for the batch and the channels",
            to_string(Shape(kernel)), to_string(Shape(strides)));
  }
  Window window;
  for (size_t axis = 1; axis < x.rank() - 1; ++axis) {
    window.push_back({.kernel = kernel[axis], .stride = strides[axis]});
  }
  window = padded(window, padding == "SAME" ? Padding::SAME : Padding::VALID, x);
  return apply_windowed(b, PoolingDescriptor{.operation = Operation, .window = window}, {x}, x.extent(-1));
}

constexpr OperatorImporter kConvolutionImporters[] = {
    {Code::CONV_2D, import_conv_2d, reads<schema::Conv2DOptions>(3), Scales::Layer},
    {Code::DEPTHWISE_CONV_2D, import_depthwise_conv_2d, reads<schema::DepthwiseConv2DOptions>(3), Scales::Layer},
    {Code::CONV_3D, import_conv_3d, reads<schema::Conv3DOptions>(3), Scales::Layer},
    {Code::TRANSPOSE_CONV, import_transpose_conv, reads<schema::TransposeConvOptions>(4), Scales::Layer},
    {Code::CONV_3D_TRANSPOSE, import_conv_3d_transpose, reads<schema::Conv3DOptions>(4), Scales::Layer},
    {.code = Code::CUSTOM,
     .import = import_transpose_conv_bias,
     .reads = {.inputs = 3, .custom_bytes = sizeof(TransposeConvBiasOptions)},
     .scales = Scales::Layer,
     .custom_code = "Convolution2DTransposeBias"},
    {.code = Code::FULLY_CONNECTED,
     .import = import_fully_connected,
     .reads = reads<schema::FullyConnectedOptions>(3),
     .scales = Scales::Layer,
     .obstacle = shuffled_weights},
    {Code::BATCH_MATMUL, import_batch_matmul, reads<schema::BatchMatMulOptions>(2), Scales::Layer},
    {Code::AVERAGE_POOL_2D, import_pool<PoolingOperation::Average>, reads<schema::Pool2DOptions>(1), Scales::Shared},
    {Code::MAX_POOL_2D, import_pool<PoolingOperation::Max>, reads<schema::Pool2DOptions>(1), Scales::Shared},
    {Code::L2_POOL_2D, import_l2_pool, reads<schema::Pool2DOptions>(1)},
    {.code = Code::CUSTOM,
     .import = import_pool_3d<PoolingOperation::Average>,
     .reads = {.inputs = 1, .custom_keys = kPool3dKeys},
     .scales = Scales::Shared,
     .custom_code = "AveragePool3D"},
    {.code = Code::CUSTOM,
     .import = import_pool_3d<PoolingOperation::Max>,
     .reads = {.inputs = 1, .custom_keys = kPool3dKeys},
     .scales = Scales::Shared,
     .custom_code = "MaxPool3D"},
};

}  // namespace

Family convolution_operators() {
  return kConvolutionImporters;
}

}  // namespace tercel::tflite
