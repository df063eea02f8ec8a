// Convolutions, and the operators that are built from them.

#include "formats/onnx/operators/convolution.h"

#include <algorithm>
#include <iterator>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "formats/onnx/operators/sliding_window.h"
#include "graph/axes.h"
#include "graph/definitions/window.h"

namespace tercel::onnx {
namespace {

/// The second input, checked against the first in the file's own layout, so that a message shows that layout.
Value weights_input(const OnnxNode& node, int64_t groups, bool transposed) {
  const Value& x = node.stored_input(0);
  Value weights = node.input(1);
  if (weights.rank() != x.rank()) {
    invalid("the weights {} have {} axes, but {} has {}", to_string(weights.shape()), weights.rank(),
            node.describe_input(0), x.rank());
  }
  if (groups < 1 || weights.extent(0) % groups != 0) {
    invalid("the first axis of the weights {} does not divide into {} groups", to_string(weights.shape()), groups);
  }
  const int64_t expected = transposed ? weights.extent(0) : checked_mul(weights.extent(1), groups);
  if (x.extent(1) != expected) {
    invalid("the weights expect {} input channels, but {} has {}", expected, node.describe_input(0), x.extent(1));
  }
  const Shape kernel(node.integers("kernel_shape"));
  if (!kernel.empty() && kernel != Shape(spatial_extents(weights))) {
    invalid("kernel_shape is {}, but the weights are {}", to_string(kernel), to_string(weights.shape()));
  }
  return weights;
}

/// The extents of a convolution's result. Throws if the window does not fit the input.
Shape convolved_extents(std::span<const int64_t> extents, const Window& window, const OnnxNode& node) {
  Shape result;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const WindowAxis& along = window[axis];
    const int64_t padded = checked_add(extents[axis], along.pad_before + along.pad_after);
    if (padded < along.span()) {
      invalid("{} is too small: the kernel spans {} along axis {}, which has {} with its padding",
              node.describe_input(0), along.span(), axis + 2, padded);
    }
    result.push_back((padded - along.span()) / along.stride + 1);
  }
  return result;
}

Shape joined(Shape front, std::span<const int64_t> middle, const Shape& back = {}) {
  std::copy(middle.begin(), middle.end(), std::back_inserter(front));
  std::copy(back.begin(), back.end(), std::back_inserter(front));
  return front;
}

Value import_conv(Builder& b, const OnnxNode& node) {
  const ConvolutionDescriptor convolution = convolution_of(node);
  return b.channels_first(
      b.apply(convolution, {b.channels_last(node.input(0)), b.channels_last(node.input(1)), node.optional_input(2)}));
}

/// A depthwise convolution along time, whose padding at the start is the end of the last call's input.
Operands import_causal_conv_with_state(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  if (x.rank() != 3 || weights.rank() != 3 || weights.extent(0) != x.extent(1) || weights.extent(1) != 1) {
    invalid("{} must be [batch, channels, length], and {} [channels, 1, taps]", node.describe_input(0),
            node.describe_input(1));
  }
  const WindowAxis taps{.kernel = weights.extent(2), .dilation = node.integer("dilation", 1)};
  check_window_axis(taps);
  const Shape history{x.extent(0), x.extent(1), taps.span() - 1};
  if (node.has_input(3) && node.stored_input(3).shape() != history) {
    invalid("{} is the state, so it must be {}", node.describe_input(3), to_string(history));
  }
  const Value samples = b.concat({node.has_input(3) ? node.input(3) : b.full(x.type(), history, 0), x}, 2);
  const Value state = b.slice(samples, 2, x.extent(2), history[2]);
  if (x.elements() == 0) {
    return {x, state};
  }
  const Value y =
      b.channels_first(b.apply(ConvolutionDescriptor{.window = {taps}, .groups = x.extent(1)},
                               {b.channels_last(samples), b.channels_last(weights), node.optional_input(2)}));
  return {node.string("activation", "none") == "none" ? y : b.unary(UnaryOperation::Silu, y), state};
}

/// The window of a transposed convolution, with every way to set the output's size turned into pads.
Window transposed_window(const OnnxNode& node, const Value& x, std::span<const int64_t> kernel) {
  Window window = explicit_window(node, kernel);
  const AutoPad padding = auto_pad(node);
  Shape extra(node.integers("output_padding"));
  extra.resize(extra.empty() ? window.size() : extra.size(), 0);
  check_list_length("output_padding", extra.size(), window.size());
  std::span<const int64_t> asked = node.integers("output_shape");
  if (!asked.empty()) {
    asked = asked.size() == x.rank() ? asked.subspan(2) : asked;
    check_list_length("output_shape", asked.size(), window.size());
  }

  for (size_t axis = 0; axis < window.size(); ++axis) {
    WindowAxis& along = window[axis];
    const int64_t extent = spatial_extents(x)[axis];
    if (extra[axis] < 0 || (!asked.empty() && asked[axis] < 0)) {
      invalid("output_padding and output_shape must not be negative");
    }
    if (!asked.empty() || padding == AutoPad::SameUpper || padding == AutoPad::SameLower) {
      const int64_t excess =
          (extent - 1) * along.stride + along.span() - (asked.empty() ? extent * along.stride : asked[axis]);
      const int64_t total = checked_add(excess, extra[axis]);
      const int64_t cropped = std::max<int64_t>(total, 0);
      along.pad_before = padding == AutoPad::SameUpper ? cropped / 2 : cropped - cropped / 2;
      along.pad_after = total - along.pad_before;
    }
  }
  expect_pads_match_auto_pad(node, window);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].pad_after = checked_add(window[axis].pad_after, -extra[axis]);
  }
  return window;
}

Value import_conv_transpose(Builder& b, const OnnxNode& node) {
  const Value x = image_input(node);
  const int64_t groups = node.integer("group", 1);
  const Value weights = weights_input(node, groups, true);
  const std::span<const int64_t> kernel = spatial_extents(weights);

  // From [C, O / groups, kernel...] to [O, kernel..., C / groups]. The outputs keep an axis, as it may have scales.
  const int64_t group_inputs = weights.extent(0) / groups;
  const Value grouped = b.reshape(weights, {groups, group_inputs, weights.extent(1), element_count(kernel)});
  const Value filters = b.reshape(b.transpose(grouped, {0, 2, 3, 1}),
                                  joined({checked_mul(groups, weights.extent(1))}, kernel, {group_inputs}));

  const TransposeConvolutionDescriptor convolution{.window = transposed_window(node, x, kernel), .groups = groups};
  return b.channels_first(b.apply(convolution, {b.channels_last(x), filters, node.optional_input(2)}));
}

/// Where each tap of each output lies along one axis, before it is offset: [taps, outputs].
Value tap_positions(Builder& b, const Window& window, const Shape& outputs, size_t axis) {
  const size_t rank = window.size();
  const auto multiples = [&](size_t along, int64_t count, int64_t step) {
    Shape shape(2 * rank, 1);
    shape[along] = count;
    return b.reshape(b.mul(b.iota(count), b.integers(Shape{step})), shape);
  };
  const Value taps = multiples(axis, window[axis].kernel, window[axis].dilation);
  const Value corners =
      b.sub(multiples(rank + axis, outputs[axis], window[axis].stride), b.integers(Shape{window[axis].pad_before}));
  Shape kernel;
  for (const WindowAxis& along : window) {
    kernel.push_back(along.kernel);
  }
  return b.reshape(b.broadcast(b.add(taps, corners), joined(kernel, outputs)), {-1, element_count(outputs)});
}

/// Samples every tap with GridSample, and multiplies by the weights in a pointwise convolution.
Value import_deform_conv(Builder& b, const OnnxNode& node) {
  const Value x = image_input(node);
  const int64_t groups = node.integer("group", 1);
  const Value weights = weights_input(node, groups, false);
  const Window window = explicit_window(node, spatial_extents(weights));
  const Shape outputs = convolved_extents(spatial_extents(x), window, node);
  const int64_t fields = node.integer("offset_group", 1);
  if (fields < 1 || x.extent(1) % fields != 0) {
    invalid("the channels of {} do not divide into {} offset groups", node.describe_input(0), fields);
  }
  const auto rank = static_cast<int64_t>(window.size());
  const int64_t batch = x.extent(0);
  const int64_t images = checked_mul(batch, fields);
  const int64_t depth = x.extent(1) / fields;
  const int64_t taps = element_count(spatial_extents(weights));
  const int64_t pixels = element_count(outputs);
  const Shape offset_shape = joined({batch, element_count(Shape{fields, taps, rank})}, outputs);
  if (node.stored_input(2).shape() != offset_shape) {
    invalid("{} must be {}, an offset for each tap of each output", node.describe_input(2), to_string(offset_shape));
  }

  const Value offsets = b.reshape(node.input(2), {images, taps, rank, pixels});
  std::vector<Value> coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Value moved = b.add(b.reshape(b.slice(offsets, 2, axis, 1), {images, taps, pixels}),
                              b.cast(tap_positions(b, window, outputs, axis), x.type()));
    const auto extent = static_cast<double>(x.extent(2 + axis));
    const Value normalized = b.add(b.mul(moved, b.scalar_like(x, 2 / extent)), b.scalar_like(x, 1 / extent - 1));
    coordinates.push_back(b.unsqueeze(normalized, Shape{-1}));
  }
  const Value grid = b.reshape(b.concat(coordinates, -1), joined({images, taps * pixels}, Shape(rank - 1, 1), {rank}));
  const Value source = b.channels_last(b.reshape(x, joined({images, depth}, spatial_extents(x))));
  Value samples = b.reshape(b.apply(GridSampleDescriptor{}, {source, grid}), {batch, fields, taps, pixels, depth});
  if (node.has_input(4)) {
    samples = b.mul(samples, b.reshape(node.input(4), {batch, fields, taps, pixels, 1}));
  }

  const Value columns =
      b.reshape(b.transpose(samples, {0, 3, 1, 4, 2}), joined({batch}, outputs, {x.extent(1) * taps}));
  const Value filters = b.reshape(weights, joined({weights.extent(0)}, Shape(rank, 1), {weights.extent(1) * taps}));
  const ConvolutionDescriptor pointwise{.window = Window(rank, {}), .groups = groups};
  return b.channels_first(b.apply(pointwise, {columns, filters, node.optional_input(3)}));
}

/// Adds each element of each block to its pixel of the padded image.
Value import_col2im(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape image(b.resolve_integers(node.input(1)));
  const Shape block(b.resolve_integers(node.input(2)));
  check_list_length("block_shape", block.size(), image.size());
  const Window window = explicit_window(node, block);
  const Shape blocks = convolved_extents(image, window, node);
  const int64_t taps = element_count(block);
  if (x.rank() != 3 || x.extent(1) % taps != 0 || x.extent(2) != element_count(blocks)) {
    invalid("{} must be [N, C * {}, {}] for this image and block", node.describe_input(0), taps, element_count(blocks));
  }
  const int64_t channels = x.extent(1) / taps;
  if (x.elements() == 0) {
    return b.full(x.type(), joined({x.extent(0), channels}, image), 0);
  }
  const Value planes = b.reshape(x, {x.extent(0) * channels, taps, x.extent(2)});
  return b.reshape(b.apply(Col2ImDescriptor{.window = window, .image = image}, {planes}),
                   joined({x.extent(0), channels}, image));
}

constexpr Operator kConvolutionOperators[] = {
    {"CausalConvWithState",
     import_causal_conv_with_state,
     {.inputs = 4, .outputs = 2, .attributes = "activation:string=none|silu|swish dilation:int"}},
    {"Col2Im", import_col2im, {.inputs = 3, .attributes = "dilations:ints pads:ints strides:ints"}},
    {"Conv", import_conv, {.inputs = 3, .attributes = "group:int", .shared_attributes = kWindowAttributes}},
    {"ConvTranspose",
     import_conv_transpose,
     {.inputs = 3,
      .attributes = "group:int output_padding:ints output_shape:ints",
      .shared_attributes = kWindowAttributes}},
    {"DeformConv",
     import_deform_conv,
     {.inputs = 5, .attributes = "dilations:ints group:int kernel_shape:ints offset_group:int pads:ints strides:ints"}},
};

}  // namespace

ConvolutionDescriptor convolution_of(const OnnxNode& node) {
  const Value x = image_input(node);
  const int64_t groups = node.integer("group", 1);
  const Window window = window_over(node, x, spatial_extents(weights_input(node, groups, false)));
  convolved_extents(spatial_extents(x), window, node);  // Checked here, to be explained in the file's layout.
  return {.window = window, .groups = groups};
}

std::span<const Operator> convolution_operators() {
  return kConvolutionOperators;
}

}  // namespace tercel::onnx
