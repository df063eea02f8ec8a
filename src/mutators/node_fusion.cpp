// Operator fusion. An elementwise node after a convolution or matrix product (a "layer") costs a whole pass over the
// tensor for very little arithmetic. Constant scales and shifts can be folded into the layer's weights and bias at
// planning time. A residual add and an activation go into its epilogue, which runs while the sums are in registers:
//
//   relu((conv(pad(x), w) * scale + shift) + y)   becomes   conv(x, w * scale, bias = shift, residual = y, relu)
//
// A product with compressed weights can also be multiplied by a gate, so SwiGLU's silu(x w1) * (x w2) is two nodes.
//
// One pass goes through the nodes in order. Each rule looks at a node and at what produces its inputs, and replaces the
// node by a new layer. That layer comes after everything that it reads, and the next node can be fused into it in
// turn. The old layer must have no other reader, or it would be computed twice.
//
// A fusion may change a result only by rounding, so constants near overflow or underflow are left where they are.

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/axes.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/pattern.h"

namespace tercel {
namespace {

// A scale and bias on fewer channels than this would fill too little of a depthwise kernel's vectors.
constexpr int64_t kLeastAffineChannels = 8;

// The accumulator starts from the bias, so a huge one would round each product as it is added. Some models add and
// subtract such a number on purpose, to round the finished sum to an integer.
constexpr float kLargestFusedBias = 0x1p20F;

/// A layer may flush denormals to zero, so one that is added after it, as in log(x * w + 1e-38), must not be fused.
bool is_denormal(float number) {
  return std::fpclassify(number) == FP_SUBNORMAL;
}

/// An editable copy of the node that its neighbours are fused into, most often a convolution or a matrix product.
struct Layer {
  Epilogue& epilogue() { return *descriptor.epilogue(); }
  ValueId& bias() { return inputs[Epilogue::kBiasInput]; }
  ValueId& residual() { return inputs[Epilogue::kResidualInput]; }
  bool is_linear() { return epilogue().activation.operation == UnaryOperation::Identity; }

  Descriptor descriptor;
  std::vector<ValueId> inputs;
  Origin origin;
};

class Fuser {
 public:
  Fuser(Graph& graph, std::vector<Change>& changes) : graph_(graph), changes_(changes) {}

  Graph::Replacement fuse(const Node& node) {
    using Rule = std::pair<std::optional<Layer> (Fuser::*)(const Node&), std::string_view>;
    static constexpr std::array<Rule, 10> kFloatRules{{
        {&Fuser::fuse_padding, "took in the padding before it"},
        {&Fuser::fuse_unflattening, "left to the product before it"},
        {&Fuser::fuse_uniform_channels, "took the channels that are the same everywhere as a bias"},
        {&Fuser::fuse_scale, "folded into the weights before it"},
        {&Fuser::fuse_bias, "folded into the bias before it"},
        {&Fuser::fuse_into_normalization, "fused into the normalisation before it"},
        {&Fuser::fuse_affine, "joined the scale before it, as a depthwise convolution"},
        {&Fuser::fuse_residual, "fused as a residual"},
        {&Fuser::fuse_gate, "fused as a gate"},
        {&Fuser::fuse_activation, "fused as an activation"},
    }};
    // Each of these gives exactly the integers that the separate nodes would.
    static constexpr std::array<Rule, 3> kIntegerRules{{
        {&Fuser::fuse_padding, "took in the padding before it"},
        {&Fuser::fuse_lookups, "merged with the table before it"},
        {&Fuser::fuse_clamping_lookup, "fused as the range of the output before it"},
    }};
    const DataType type = graph_.info(node.outputs[0]).type;
    const std::span<const Rule> rules = type == DataType::Float32 ? kFloatRules
                                        : is_integer(type)        ? kIntegerRules
                                                                  : std::span<const Rule>();
    for (const auto& [rule, action] : rules) {
      if (std::optional<Layer> layer = (this->*rule)(node)) {
        changes_.push_back({action, node.origin});
        return {graph_.add(std::move(layer->descriptor), std::move(layer->inputs), layer->origin)};
      }
    }
    return {};
  }

 private:
  std::optional<Layer> layer_before(ValueId value) const {
    const Node* node = private_producer(graph_, value);
    if (node == nullptr || node->descriptor.epilogue() == nullptr) {
      return std::nullopt;
    }
    if (const auto* compressed = node->as<CompressedMatMulDescriptor>();
        compressed != nullptr && compressed->is_gated) {
      return std::nullopt;  // The gate is the last step of an epilogue.
    }
    Layer layer{node->descriptor, node->inputs, node->origin};
    layer.inputs.resize(std::max(layer.inputs.size(), Epilogue::kResidualInput + 1), kNoValue);
    return layer;
  }

  /// Matches where the constant has one number for each channel, or one for all.
  std::optional<WithConstant> per_channel(const Node* node, BinaryOperation operation) const {
    const auto match = with_constant(graph_, node, operation);
    return match && graph_.info(match->constant).elements() == graph_.info(match->constant).channels() ? match
                                                                                                       : std::nullopt;
  }

  Magnitudes magnitudes(ValueId constant) const { return graph_.constant(constant)->magnitudes(); }

  bool is_far_from_overflow(ValueId constant) const {
    return is_moderate(std::max(magnitudes(constant).greatest, 1.0F));
  }

  /// Whether weights * factors, or weights / factors, can neither overflow nor underflow where the outputs would not.
  bool can_scale_weights(ValueId weights, BinaryOperation operation, ValueId factors) const {
    const Magnitudes range = magnitudes(factors);
    return is_far_from_overflow(factors) && is_moderate(std::min(range.least, 1.0F)) &&
           !(range.has_zero && operation == BinaryOperation::Div) && is_moderate(magnitudes(weights).greatest);
  }

  ValueId reshape(ValueId value, const Shape& shape) { return graph_.add(ReshapeDescriptor{.shape = shape}, {value}); }

  ValueId binary(BinaryOperation operation, ValueId a, ValueId b) {
    return graph_.add(ElementwiseBinaryDescriptor{.operation = operation}, {a, b});
  }

  /// The constant as [channels].
  ValueId channel_vector(const WithConstant& match) {
    const int64_t channels = graph_.info(match.value).channels();
    const ValueId vector = reshape(match.constant, {graph_.info(match.constant).elements()});
    return graph_.info(vector).elements() == channels ? vector
                                                      : graph_.add(BroadcastDescriptor{.shape = {channels}}, {vector});
  }

  /// Whether a one-element value is 0 or, for a quantized layer, the zero point of its input.
  bool is_real_zero(ValueId value, const Node& layer) const {
    const IntegerArithmetic* arithmetic = layer.descriptor.integer_arithmetic();
    return graph_.constant(value) &&
           read_constant<double>(graph_, value)[0] == (arithmetic != nullptr ? arithmetic->input_zero_points[0] : 0);
  }

  /// conv(pad(x, 0))
  std::optional<Layer> fuse_padding(const Node& node) {
    const Node* before = node.as<ConvolutionDescriptor>() ? private_producer(graph_, node.inputs[0]) : nullptr;
    const auto* pad = parameters_of<PadDescriptor>(before);
    if (pad == nullptr || pad->mode != PadMode::Constant || !is_real_zero(before->inputs[1], node) ||
        pad->before.front() + pad->after.front() + pad->before.back() + pad->after.back() != 0 ||
        graph_.info(before->inputs[0]).elements() == 0) {
      return std::nullopt;
    }
    ConvolutionDescriptor conv = *node.as<ConvolutionDescriptor>();
    for (size_t axis = 0; axis < conv.window.size(); ++axis) {
      conv.window[axis].pad_before += pad->before[1 + axis];
      conv.window[axis].pad_after += pad->after[1 + axis];
    }
    Layer layer{conv, node.inputs, node.origin};
    layer.inputs[0] = before->inputs[0];
    return layer;
  }

  /// reshape(matmul(reshape(x), matrix)), as where a Gemm takes a sequence. What follows can then be fused.
  std::optional<Layer> fuse_unflattening(const Node& node) {
    using namespace pattern;
    static constexpr Variable x;
    static constexpr Variable product;
    static constexpr NodeTest kIsProduct = [](const Graph& graph, const Node& other) {
      return is_product_by_matrix(graph, other);
    };
    static constexpr Pattern kUnflattened =
        operation<ReshapeDescriptor>(read_once(product & operation(kIsProduct, operation<ReshapeDescriptor>(x))));
    const std::optional<Match> match = kUnflattened.match(graph_, node);
    auto layer = match ? layer_before((*match)[product]) : std::nullopt;
    if (!layer || layer->residual() != kNoValue) {
      return std::nullopt;
    }
    Shape rows = graph_.info(node.outputs[0]).shape;
    if (rows.size() < 2 || rows.back() != graph_.info((*match)[product]).channels()) {
      return std::nullopt;
    }
    rows.back() = graph_.info(layer->inputs[0]).channels();
    layer->inputs[0] = with_shape(graph_, (*match)[x], rows, layer->origin);
    return layer;
  }

  /// The 1x1 image that was broadcast or upsampled to make `image`, if there is one.
  ValueId pixel_behind(ValueId image) const {
    const Node* node = graph_.producer(image);
    const auto* resize = parameters_of<ResizeDescriptor>(node);
    if (node == nullptr || !(node->as<BroadcastDescriptor>() ||
                             (resize != nullptr && resize->coordinates != CoordinateMode::TfCropAndResize &&
                              resize->axes.back().scale == 1))) {
      return kNoValue;
    }
    const TensorInfo& small = graph_.info(node->inputs[0]);
    const bool is_pixel = small.elements() == small.channels() && small.channels() == graph_.info(image).channels();
    return is_pixel ? node->inputs[0] : kNoValue;
  }

  /// conv1x1(concat(a, upsampled pixel)), as in DeepLab's image pooling. The pixel adds the same to every output
  /// position, so it is convolved once, and the result is the bias.
  std::optional<Layer> fuse_uniform_channels(const Node& node) {
    const auto* conv = node.as<ConvolutionDescriptor>();
    const Node* joined = conv != nullptr ? private_producer(graph_, node.inputs[0]) : nullptr;
    const auto* concat = parameters_of<ConcatDescriptor>(joined);
    if (concat == nullptr || concat->axis != conv->window.size() + 1 || conv->groups != 1 ||
        conv->window != Window(conv->window.size(), {}) || !graph_.constant(node.inputs[1])) {
      return std::nullopt;
    }
    const ConcatDescriptor along_channels = *concat;
    std::vector<ValueId> parts = joined->inputs;
    const auto uniform = std::ranges::find_if(parts, [&](ValueId part) { return pixel_behind(part) != kNoValue; });
    if (uniform == parts.end() || graph_.info(*uniform).channels() == graph_.info(node.inputs[0]).channels()) {
      return std::nullopt;
    }
    const ValueId pixel = pixel_behind(*uniform);
    const Shape whole = graph_.info(node.inputs[1]).shape;
    SliceDescriptor slice{.starts = Shape(whole.size(), 0), .steps = Shape(whole.size(), 1), .shape = whole};
    std::vector<ValueId> weights;
    for (const ValueId part : parts) {
      slice.shape.back() = graph_.info(part).channels();
      weights.push_back(graph_.add(slice, {node.inputs[1]}));
      slice.starts.back() += slice.shape.back();
    }
    const auto own_weights = weights.begin() + (uniform - parts.begin());
    const ValueId sums = graph_.add(ConvolutionDescriptor{.window = conv->window},
                                    {pixel, *own_weights, node.optional_input(Epilogue::kBiasInput)}, node.origin);
    weights.erase(own_weights);
    parts.erase(uniform);
    const auto join_all = [&](const std::vector<ValueId>& values) {
      return values.size() == 1 ? values[0] : graph_.add(along_channels, values, node.origin);
    };
    const ValueId bias = graph_.add(ReshapeDescriptor{.shape = {whole[0]}}, {sums}, node.origin);
    return Layer{
        *conv, {join_all(parts), join_all(weights), bias, node.optional_input(Epilogue::kResidualInput)}, node.origin};
  }

  /// layer(x) * scale, or layer(x) / scale
  std::optional<Layer> fuse_scale(const Node& node) {
    const BinaryOperation operation = is(&node, BinaryOperation::Div) ? BinaryOperation::Div : BinaryOperation::Mul;
    const auto match = per_channel(&node, operation);
    auto layer = match ? layer_before(match->value) : std::nullopt;
    if (!layer || !layer->is_linear() || layer->residual() != kNoValue) {
      return std::nullopt;
    }
    if (layer->descriptor.is<DynamicMatMulDescriptor>() || layer->descriptor.is<DynamicConvolutionDescriptor>()) {
      return scale_dynamic_layer(std::move(*layer), operation, *match);
    }
    // Block-quantized weights take the factor into their scales. Half-precision ones have none, and would be rounded.
    const size_t scaled =
        layer->descriptor.is<CompressedMatMulDescriptor>() ? CompressedMatMulDescriptor::kScalesInput : 1;
    if (scaled >= layer->inputs.size() || !graph_.constant(layer->inputs[scaled])) {
      return std::nullopt;
    }
    ValueId& weights = layer->inputs[scaled];
    // A single number may be computed from an input's shape, as 1 / sqrt(length) is. Folded in, it would make a matrix
    // product pack its weights again for each shape.
    const bool is_single = graph_.info(match->constant).elements() == 1;
    const bool is_product =
        layer->descriptor.is<MatMulDescriptor>() || layer->descriptor.is<CompressedMatMulDescriptor>();
    if ((is_single && is_product) || !can_scale_weights(weights, operation, match->constant)) {
      return std::nullopt;
    }
    Shape along_outputs(graph_.info(weights).rank(), 1);
    along_outputs[output_axis_of_weights(layer->descriptor, along_outputs.size())] =
        graph_.info(match->value).channels();
    const ValueId scale = channel_vector(*match);
    weights = binary(operation, weights, reshape(scale, along_outputs));
    layer->bias() = layer->bias() == kNoValue ? kNoValue : binary(operation, layer->bias(), scale);
    return layer;
  }

  /// Its weights are integers, so its scale takes the factor; unless a floored bias is counted in steps of that scale.
  std::optional<Layer> scale_dynamic_layer(Layer layer, BinaryOperation operation, const WithConstant& match) {
    ValueId& scale = layer.inputs[DynamicArithmetic::kScaleInput];
    if (layer.inputs.size() > DynamicArithmetic::kFlooredBiasInput || !graph_.constant(scale) ||
        !can_scale_weights(scale, operation, match.constant)) {
      return std::nullopt;
    }
    const ValueId factors = channel_vector(match);
    scale = binary(operation, scale, factors);
    layer.bias() = layer.bias() == kNoValue ? kNoValue : binary(operation, layer.bias(), factors);
    return layer;
  }

  /// layer(x) + bias, or layer(x) - bias
  std::optional<Layer> fuse_bias(const Node& node) {
    const BinaryOperation operation = is(&node, BinaryOperation::Sub) ? BinaryOperation::Sub : BinaryOperation::Add;
    const auto match = per_channel(&node, operation);
    auto layer = match ? layer_before(match->value) : std::nullopt;
    if (!layer || !layer->is_linear() || is_denormal(magnitudes(match->constant).least) ||
        magnitudes(match->constant).greatest > kLargestFusedBias) {
      return std::nullopt;
    }
    const ValueId bias = channel_vector(*match);
    if (layer->bias() != kNoValue) {
      layer->bias() = binary(operation, layer->bias(), bias);
    } else if (operation == BinaryOperation::Sub) {
      layer->bias() = graph_.add(ElementwiseUnaryDescriptor{.operation = UnaryOperation::Neg}, {bias});
    } else {
      layer->bias() = bias;
    }
    return layer;
  }

  /// normalize(x) * scale, and then + shift
  std::optional<Layer> fuse_into_normalization(const Node& node) {
    const bool shifts = is(&node, BinaryOperation::Add);
    const size_t input = shifts ? NormalizeDescriptor::kShiftInput : NormalizeDescriptor::kScaleInput;
    const auto match = per_channel(&node, shifts ? BinaryOperation::Add : BinaryOperation::Mul);
    const Node* before = match ? private_producer(graph_, match->value) : nullptr;
    const auto* normalize = parameters_of<NormalizeDescriptor>(before);
    if (normalize == nullptr || before->inputs.size() > input ||
        !is_last_axis(normalize->axes, graph_.info(match->value).rank())) {
      return std::nullopt;
    }
    Layer layer{*normalize, before->inputs, before->origin};
    layer.inputs.resize(input, kNoValue);
    layer.inputs.push_back(channel_vector(*match));
    return layer;
  }

  /// x * scale + bias with no layer before it, as where DenseNet normalises a concatenation. As a 1x1 depthwise
  /// convolution it takes one pass over x, and can take an activation.
  std::optional<Layer> fuse_affine(const Node& node) {
    const auto sum = per_channel(&node, BinaryOperation::Add);
    const auto product = sum ? per_channel(private_producer(graph_, sum->value), BinaryOperation::Mul) : std::nullopt;
    const TensorInfo x = graph_.info(node.outputs[0]);
    if (!product || x.rank() < 3 || x.rank() > 5 || x.channels() < kLeastAffineChannels) {
      return std::nullopt;
    }
    Shape weights_shape(x.rank(), 1);
    weights_shape[0] = x.channels();
    return Layer{ConvolutionDescriptor{.window = Window(x.rank() - 2, {}), .groups = x.channels()},
                 {product->value, reshape(channel_vector(*product), weights_shape), channel_vector(*sum)},
                 node.origin};
  }

  /// Of a binary node's two operands of one shape: a layer that `fits`, with the other as its residual input.
  template <typename Fits>
  std::optional<Layer> with_other_operand(const Node& node, Fits fits) const {
    if (graph_.info(node.inputs[0]) != graph_.info(node.inputs[1])) {
      return std::nullopt;
    }
    // If both operands are layers, the later one takes the other. Moving the earlier one would keep its input alive.
    const size_t later = std::less<>()(graph_.producer(node.inputs[0]), graph_.producer(node.inputs[1])) ? 1 : 0;
    for (const size_t side : {later, 1 - later}) {
      auto layer = layer_before(node.inputs[side]);
      const ValueId other = node.inputs[1 - side];
      if (layer && fits(layer->descriptor) && layer->residual() == kNoValue &&
          !(graph_.constant(other) && is_denormal(magnitudes(other).least))) {
        layer->residual() = other;
        return layer;
      }
    }
    return std::nullopt;
  }

  /// layer(x) + y
  std::optional<Layer> fuse_residual(const Node& node) {
    const auto any_layer = [](const Descriptor& /*layer*/) { return true; };
    auto layer = is(&node, BinaryOperation::Add) ? with_other_operand(node, any_layer) : std::nullopt;
    if (layer) {
      layer->epilogue().residual_last = !layer->is_linear();
    }
    return layer;
  }

  /// compressed product(x) * y
  std::optional<Layer> fuse_gate(const Node& node) {
    const auto has_gate = [](const Descriptor& layer) { return layer.is<CompressedMatMulDescriptor>(); };
    auto layer = is(&node, BinaryOperation::Mul) ? with_other_operand(node, has_gate) : std::nullopt;
    if (layer) {
      layer->descriptor.as<CompressedMatMulDescriptor>()->is_gated = true;
    }
    return layer;
  }

  /// activation(layer(x))
  std::optional<Layer> fuse_activation(const Node& node) {
    const auto* unary = node.as<ElementwiseUnaryDescriptor>();
    auto layer = unary != nullptr && unary->is_activation() ? layer_before(node.inputs[0]) : std::nullopt;
    if (!layer || !layer->is_linear() || is_denormal(unary->alpha) || is_denormal(unary->beta)) {
      return std::nullopt;
    }
    layer->epilogue() = {.activation = *unary};
    return layer;
  }

  /// lookup(lookup(x, first), second)
  std::optional<Layer> fuse_lookups(const Node& node) {
    const Node* before = node.as<LookupDescriptor>() ? private_producer(graph_, node.inputs[0]) : nullptr;
    if (parameters_of<LookupDescriptor>(before) == nullptr) {
      return std::nullopt;
    }
    Layer both{LookupDescriptor{}, before->inputs, node.origin};
    both.inputs[1] = graph_.add(LookupDescriptor{}, {both.inputs[1], node.inputs[1]});
    return both;
  }

  /// lookup(quantized operation, table), where the table only clamps, as for a ReLU with equal scales on both sides.
  std::optional<Layer> fuse_clamping_lookup(const Node& node) {
    const Node* before = node.as<LookupDescriptor>() ? private_producer(graph_, node.inputs[0]) : nullptr;
    const IntegerArithmetic* arithmetic = before == nullptr ? nullptr : before->descriptor.integer_arithmetic();
    if (arithmetic == nullptr || arithmetic->output_type != graph_.info(node.outputs[0]).type ||
        !graph_.constant(node.inputs[1])) {
      return std::nullopt;
    }
    const std::vector<int32_t> table = read_constant<int32_t>(graph_, node.inputs[1]);
    const auto look_up = [&](int32_t value) { return table[static_cast<size_t>(value) % table.size()]; };
    IntegerArithmetic narrowed = *arithmetic;
    narrowed.output_min = look_up(arithmetic->output_min);
    narrowed.output_max = look_up(arithmetic->output_max);
    bool clamps = arithmetic->output_min <= narrowed.output_min && narrowed.output_min <= narrowed.output_max &&
                  narrowed.output_max <= arithmetic->output_max;
    for (int32_t value = arithmetic->output_min; value <= arithmetic->output_max && clamps; ++value) {
      clamps = look_up(value) == std::clamp(value, narrowed.output_min, narrowed.output_max);
    }
    Layer layer{before->descriptor, before->inputs, before->origin};
    layer.descriptor.set_integer_arithmetic(std::move(narrowed));
    return clamps ? std::optional(layer) : std::nullopt;
  }

  Graph& graph_;
  std::vector<Change>& changes_;
};

}  // namespace

std::vector<Change> NodeFusionMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  Fuser fuser(graph, changes);
  graph.rewrite([&](const Node& node) { return fuser.fuse(node); });
  return changes;
}

}  // namespace tercel
