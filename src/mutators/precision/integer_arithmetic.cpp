// Lowers QDQ graphs to integer operations. Importers write every quantized operator as float arithmetic between
// Dequantize and Quantize nodes. This mutator goes back from each Quantize, and builds the same integers directly:
//
//   quantize(relu(conv(dequantize(x), dequantize(w))))   becomes   an integer conv(x, w), clamped at the zero point
//
// On the way back it carries the target: the output's type, scale, zero point and range. At each node,
//   - a clamp, such as a ReLU, narrows the target's range;
//   - an operation that only moves or picks values (reshape, concatenation, max pooling) is done on integers;
//   - an operation with an integer form gets its zero points and requantization multipliers, and the search ends;
//   - any other elementwise function of one quantized tensor becomes a lookup table.
// What fits none of these stays in float. docs/quantization.md defines the arithmetic.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/definitions/requantize.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/precision/integer_layers.h"
#include "mutators/precision/integer_wide_outputs.h"

namespace tercel {
namespace {

// How far back from a Quantize the search goes. Where values are shared, its work can double with each step.
constexpr int kMaxDepth = 12;

/// What lies between a value and the Quantize that is being lowered.
struct LoweringPath {
  int depth = 0;
  bool has_comparison = false;

  LoweringPath through(const Node& node) const {
    return {depth + 1, has_comparison || node.descriptor.properties().compares};
  }
};

/// Works back from a Quantize, and builds the integers that it would give from those that were dequantized.
class Lowering {
 public:
  Lowering(Graph& graph, QuantizedOperands& operands) : graph_(graph), operands_(operands) {}

  std::optional<ValueId> lower(ValueId real, const IntegerTarget& target, LoweringPath path = {}) {
    if (graph_.producer(real) == nullptr || operands_.constant_for(real) != kNoValue || path.depth > kMaxDepth) {
      return std::nullopt;
    }
    const Node node = *graph_.producer(real);
    if (const auto* dequantize = node.as<DequantizeDescriptor>()) {
      if (dequantize->quantization == Quantization{{target.scale}, {target.zero_point}} &&
          graph_.info(node.inputs[0]).type == target.type && target.has_full_range() && target.scale != 0) {
        return node.inputs[0];
      }
    }
    std::optional<ValueId> integers;
    // Quantizing is monotonic, so it gives the same before an operation that moves or picks values as after it.
    if (const InputSet inputs = node.descriptor.properties().moved_inputs; !inputs.empty()) {
      integers = lower_movement(node, inputs, real, target, path.through(node));
    } else if (is(&node, UnaryOperation::Clamp)) {
      const auto& clamp = *node.as<ElementwiseUnaryDescriptor>();
      integers = lower(node.inputs[0], target.after_clamp(clamp.alpha, clamp.beta), path.through(node));
    } else if (node.descriptor.epilogue() != nullptr) {
      integers = add_integer_layer(graph_, operands_, node, kNoValue, target);
    } else if (node.descriptor.has_integer_form(graph_.info(node.inputs[0]).shape)) {
      integers = node.as<ElementwiseBinaryDescriptor>() ? lower_binary(node, target) : lower_one_input(node, target);
    }
    return integers ? integers : lower_to_lookup(node, target, path);
  }

 private:
  /// Quantizes a float operand ahead of the nodes on `path`. NaN must come out as the zero point, but once quantized
  /// it would be compared or clamped like any other number. So if the path does either, this fails for a possible NaN.
  std::optional<ValueId> quantize(ValueId real, const IntegerTarget& target, LoweringPath path, const Origin& origin) {
    const ValueId constant = operands_.constant_for(real);
    const bool keeps_nan = !path.has_comparison && target.min <= target.zero_point && target.zero_point <= target.max;
    if (!keeps_nan && !operands_.integers_for(real) && (constant == kNoValue || has_nan(constant))) {
      return std::nullopt;
    }
    const QuantizeDescriptor plain{.type = target.type, .quantization = {{target.scale}, {target.zero_point}}};
    return narrow(graph_.add(plain, {constant != kNoValue ? constant : real}, origin), target, origin);
  }

  bool has_nan(ValueId constant) const {
    return std::ranges::any_of(read_constant<float>(graph_, constant), [](float value) { return std::isnan(value); });
  }

  ValueId narrow(ValueId integers, const IntegerTarget& target, const Origin& origin) {
    const ElementwiseUnaryDescriptor clamp{.operation = UnaryOperation::Clamp,
                                           .alpha = static_cast<float>(target.min),
                                           .beta = static_cast<float>(target.max)};
    return target.has_full_range() ? integers : graph_.add(clamp, {integers}, origin);
  }

  /// Runs the node on integers, if at least one of its `data` inputs can be had as integers with no float step.
  std::optional<ValueId> lower_movement(const Node& node, const InputSet& data, ValueId real,
                                        const IntegerTarget& target, LoweringPath path) {
    std::vector<ValueId> inputs = node.inputs;
    bool gains = false;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (data.contains(index)) {
        std::optional<ValueId> integers = lower(inputs[index], target, path);
        // A gather from a constant table then keeps the table in integers.
        gains = gains || integers || operands_.integers_for(inputs[index]);
        integers = integers ? integers : quantize(inputs[index], target, path, node.origin);
        if (!integers) {
          return std::nullopt;
        }
        inputs[index] = *integers;
      }
    }
    const auto output = static_cast<size_t>(std::ranges::find(node.outputs, real) - node.outputs.begin());
    if (!gains) {
      return std::nullopt;
    }
    const ValueId moved = graph_.add_node(node.descriptor, std::move(inputs), node.origin)[output];
    // A window of nothing but padding gives the type's lowest value, whatever the range of the input.
    return node.as<PoolingDescriptor>() ? narrow(moved, target, node.origin) : moved;
  }

  ValueId add_quantized(const Node& node, IntegerArithmetic arithmetic, std::vector<ValueId> inputs) {
    Descriptor descriptor = node.descriptor;
    descriptor.set_integer_arithmetic(std::move(arithmetic));
    return graph_.add(std::move(descriptor), std::move(inputs), node.origin);
  }

  std::optional<ValueId> lower_binary(const Node& node, const IntegerTarget& target) {
    for (size_t side = 0; side < 2 && is(&node, BinaryOperation::Add); ++side) {
      const Node* layer = graph_.producer(node.inputs[side]);
      const TensorInfo& bias = graph_.info(node.inputs[1 - side]);
      if (layer != nullptr && layer->descriptor.epilogue() != nullptr && bias.elements() == bias.channels() &&
          graph_.info(node.inputs[side]) == graph_.info(node.outputs[0])) {
        return add_integer_layer(graph_, operands_, Node(*layer), node.inputs[1 - side], target);
      }
    }
    const std::optional<Integers> a = operands_.activations_for(node.inputs[0], target);
    const std::optional<Integers> b = operands_.activations_for(node.inputs[1], target);
    const bool multiplies = is(&node, BinaryOperation::Mul);
    // On a scale of 0, a sum's two multipliers would both saturate, and lose their ratio.
    if (!a || !b || graph_.info(a->value).type != graph_.info(b->value).type || (target.scale == 0 && !multiplies)) {
      return std::nullopt;
    }
    IntegerArithmetic arithmetic =
        target.arithmetic(*a, multiplies ? std::vector{target.multiplier(a->scale() * b->scale())}
                                         : std::vector{target.multiplier(a->scale()), target.multiplier(b->scale())});
    arithmetic.input_zero_points[1] = b->zero_point();
    return add_quantized(node, std::move(arithmetic), {a->value, b->value});
  }

  /// Average pooling, sums, means and softmax. A positive factor before a softmax (TFLite's beta) joins its multiplier.
  std::optional<ValueId> lower_one_input(const Node& node, const IntegerTarget& target) {
    const bool is_softmax = node.as<SoftmaxDescriptor>() != nullptr;
    const auto scaled =
        is_softmax ? with_constant(graph_, graph_.producer(node.inputs[0]), BinaryOperation::Mul) : std::nullopt;
    const float beta = scaled ? scalar_of(graph_, scaled->constant).value_or(0) : 1;
    const std::optional<Integers> x = operands_.activations_for(scaled ? scaled->value : node.inputs[0], target);
    if (!x || !(beta > 0) || !std::isfinite(beta)) {
      return std::nullopt;
    }
    const std::vector<double> multipliers =
        is_softmax ? std::vector{x->scale() * beta, target.multiplier(1)} : std::vector{target.multiplier(x->scale())};
    return add_quantized(node, target.arithmetic(*x, multipliers), {x->value});
  }

  std::optional<ValueId> lower_to_lookup(const Node& node, const IntegerTarget& target, LoweringPath path) {
    ValueId source = kNoValue;
    const std::optional<ValueId> table = tabulate(node.outputs[0], source, 0);
    if (!table || source == kNoValue || graph_.info(source).shape != graph_.info(node.outputs[0]).shape) {
      return std::nullopt;
    }
    const std::optional<ValueId> entries = quantize(*table, target, path, node.origin);
    return entries ? std::optional(graph_.add(LookupDescriptor{}, {source, *entries}, node.origin)) : std::nullopt;
  }

  /// If `value` is an elementwise function of one tensor of integers, which becomes `source`, the constant that lists
  /// that function for every bit pattern.
  std::optional<ValueId> tabulate(ValueId value, ValueId& source, int depth) {
    if (const ValueId constant = operands_.constant_for(value); constant != kNoValue) {
      const bool is_scalar = graph_.info(constant).elements() == 1;
      return is_scalar ? std::optional(graph_.add(ReshapeDescriptor{.shape = {1}}, {constant})) : std::nullopt;
    }
    if (graph_.producer(value) == nullptr || depth > kMaxDepth) {
      return std::nullopt;
    }
    const Node node = *graph_.producer(value);
    if (const auto* dequantize = node.as<DequantizeDescriptor>()) {
      const DataType type = graph_.info(node.inputs[0]).type;
      if (!is_quantized_type(type) || !dequantize->quantization.is_per_tensor() ||
          (source != kNoValue && source != node.inputs[0])) {
        return std::nullopt;
      }
      source = node.inputs[0];
      return graph_.add(*dequantize, {every_bit_pattern(type)});
    }
    // Integer arithmetic could fail, by dividing by zero, for a pattern that never occurs.
    const bool is_elementwise = node.descriptor.properties().elementwise && !node.as<CastDescriptor>();
    if (!is_elementwise || is_integer(graph_.info(value).type)) {
      return std::nullopt;
    }
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      const std::optional<ValueId> column = tabulate(input, source, depth + 1);
      if (!column) {
        return std::nullopt;
      }
      inputs.push_back(*column);
    }
    return graph_.add(node.descriptor, std::move(inputs));
  }

  ValueId every_bit_pattern(DataType type) {
    std::vector<uint16_t> patterns(size_t{1} << (8 * size_of(type)));
    std::iota(patterns.begin(), patterns.end(), 0);
    return graph_.add(CastDescriptor{.type = type},
                      {graph_.add_literal({DataType::UInt16, {std::ssize(patterns)}}, patterns.data())});
  }

  Graph& graph_;
  QuantizedOperands& operands_;
};

/// For a Quantize to 8 or 16 bits. A negative scale is lowered as the positive one, and the result is complemented.
std::optional<ValueId> lower_quantize(Graph& graph, QuantizedOperands& operands, const Node& node) {
  const DataType type = node.as<QuantizeDescriptor>()->type;
  const Quantization& quantization = node.as<QuantizeDescriptor>()->quantization;
  if (!quantization.is_per_tensor()) {
    return std::nullopt;
  }
  const float scale = quantization.scales[0];
  const int32_t zero_point = quantization.zero_points[0];
  const bool mirrors = std::signbit(scale);
  const IntegerTarget target{type, std::abs(scale), mirrors ? mirrored(zero_point, type) : zero_point,
                             static_cast<int32_t>(range_of(type).min), static_cast<int32_t>(range_of(type).max)};
  const std::optional<ValueId> integers = Lowering(graph, operands).lower(node.inputs[0], target);
  if (!integers || !mirrors) {
    return integers;
  }
  const ValueId all_bits =
      add_channel_list(graph, type, {static_cast<double>(mirrored(0, type))}, 0, graph.info(*integers).rank());
  return graph.add(ElementwiseBinaryDescriptor{.operation = BinaryOperation::Xor}, {*integers, all_bits}, node.origin);
}

}  // namespace

bool reads_dequantized(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](ValueId input) {
    return input != kNoValue && graph.producer(input) != nullptr && graph.producer(input)->as<DequantizeDescriptor>();
  });
}

std::vector<Change> IntegerArithmeticMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<DequantizeDescriptor>(graph)) {
    return changes;
  }
  // Tables and biases are made by constant folding. The integers must be the same if the user has turned that off.
  const bool was_folding = graph.folds_constants();
  graph.set_constant_folding(true);
  QuantizedOperands operands(graph);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    operands.fold_if_constant(node);
    const auto* quantize = node.as<QuantizeDescriptor>();
    const std::optional<ValueId> integers = quantize == nullptr ? std::nullopt
                                            : is_quantized_type(quantize->type)
                                                ? lower_quantize(graph, operands, node)
                                                : add_wide_output(graph, operands, node);
    if (!integers) {
      return {};
    }
    changes.push_back({"computed in integers", node.origin});
    return {*integers};
  });

  // What is still read in float is folded now, as the builder would have done.
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const auto is_constant = [&](ValueId input) { return input == kNoValue || graph.constant(input); };
    if (std::ranges::all_of(node.inputs, is_constant)) {
      changes.push_back({"made a float constant, for an operation that stays in float", node.origin});
      return graph.add_node(node.descriptor, node.inputs, node.origin);
    }
    if (reads_dequantized(graph, node)) {
      changes.push_back({"left in float, between a Dequantize and a Quantize or an output", node.origin});
    }
    return {};
  });
  graph.set_constant_folding(was_folding);
  return changes;
}

}  // namespace tercel
