// ONNX's quantizer spells a dynamically quantized layer as its int32 sums, and nodes that scale them:
//
//   step = input scale * weight scales
//   y = cast(sums) * step                              for a matrix product, whose bias is then added as floats
//   y = cast(sums + cast(floor(bias / step))) * step   for a convolution
//
// All that becomes inputs of the layer, which rounds in the same places. NodeFusionMutator then gives it its epilogue.

#include <optional>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/pattern.h"

namespace tercel {
namespace {

bool is_dynamic_layer(const Graph& /*graph*/, const Node& node) {
  return node.descriptor.is<DynamicMatMulDescriptor>() || node.descriptor.is<DynamicConvolutionDescriptor>();
}

class ScaleFuser {
 public:
  explicit ScaleFuser(Graph& graph) : graph_(graph) {}

  std::optional<ValueId> fuse(const Node& node) {
    using namespace pattern;
    static constexpr Variable sums;
    static constexpr Variable offset;
    static constexpr Variable step;
    static constexpr Pattern kSums = read_once(sums & operation(is_dynamic_layer));
    static constexpr Pattern kScaled =
        binary<BinaryOperation::Mul>(read_once(operation<CastDescriptor>(kSums | read_once(kSums + offset))), step);
    const std::optional<Match> match = kScaled.match(graph_, node);
    if (!match) {
      return std::nullopt;
    }
    const TensorInfo output = graph_.info(node.outputs[0]);
    if (output.type != DataType::Float32 || graph_.info((*match)[sums]) != TensorInfo{DataType::Int32, output.shape} ||
        !is_per_channel((*match)[step])) {
      return std::nullopt;
    }
    const ValueId steps = before_reshapes((*match)[step]);
    ValueId floored_bias = kNoValue;
    if ((*match)[offset] != kNoValue) {
      floored_bias = is_per_channel((*match)[offset]) ? bias_behind((*match)[offset], steps) : kNoValue;
      if (floored_bias == kNoValue || graph_.info(floored_bias).elements() != output.channels()) {
        return std::nullopt;
      }
    }
    Node layer = *graph_.producer((*match)[sums]);
    const auto [input_scale, scale] = factors_of(steps);
    layer.inputs.resize(DynamicArithmetic::kScaleInput, kNoValue);
    for (const ValueId input : {scale, input_scale, floored_bias}) {
      layer.inputs.push_back(
          input == kNoValue ? input : with_shape(graph_, input, {graph_.info(input).elements()}, node.origin));
    }
    return graph_.add(std::move(layer.descriptor), std::move(layer.inputs), layer.origin);
  }

 private:
  /// Whether an operand has one number for each channel, or one for all.
  bool is_per_channel(ValueId value) const { return graph_.info(value).elements() == graph_.info(value).channels(); }

  ValueId before_reshapes(ValueId value) const {
    while (parameters_of<ReshapeDescriptor>(graph_.producer(value)) != nullptr) {
      value = graph_.producer(value)->inputs[0];
    }
    return value;
  }

  /// A single number and the rest, if `steps` is such a product. Otherwise kNoValue and `steps`.
  std::pair<ValueId, ValueId> factors_of(ValueId steps) const {
    const Node* product = graph_.producer(steps);
    for (size_t side = 0; side < 2 && is(product, BinaryOperation::Mul); ++side) {
      if (graph_.info(product->inputs[side]).elements() == 1) {
        return {before_reshapes(product->inputs[side]), before_reshapes(product->inputs[1 - side])};
      }
    }
    return {kNoValue, steps};
  }

  /// The bias, if `offset` is cast(floor(bias / steps)). Otherwise kNoValue.
  ValueId bias_behind(ValueId offset, ValueId steps) const {
    using namespace pattern;
    static constexpr Variable bias;
    static constexpr Variable divisor;
    static constexpr Variable quotient;
    static constexpr Pattern kInSteps =
        operation<CastDescriptor>(unary<UnaryOperation::Floor>(quotient & bias / divisor));
    const std::optional<Match> match = kInSteps.match(graph_, before_reshapes(offset));
    const bool matches = match && before_reshapes((*match)[divisor]) == steps &&
                         graph_.info((*match)[bias]) == graph_.info((*match)[quotient]);
    return matches ? (*match)[bias] : kNoValue;
  }

  Graph& graph_;
};

}  // namespace

std::vector<Change> DynamicLayerPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<DynamicMatMulDescriptor>(graph) && !has_operation<DynamicConvolutionDescriptor>(graph)) {
    return changes;
  }
  ScaleFuser fuser(graph);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const std::optional<ValueId> layer = is(&node, BinaryOperation::Mul) ? fuser.fuse(node) : std::nullopt;
    if (!layer) {
      return {};
    }
    changes.push_back({"fused as the scale of the layer before it", node.origin});
    return {*layer};
  });
  return changes;
}

}  // namespace tercel
