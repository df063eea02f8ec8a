#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

struct Normalization {
  ValueId x;
  NormalizeDescriptor parameters;
};

/// Each `before_` function returns what the value was computed from, or kNoValue, which the others pass on.
class NormalizationMatcher {
 public:
  explicit NormalizationMatcher(const Graph& graph) : graph_(graph) {}

  /// x / sqrt(v), or x times the reciprocal of that root.
  std::optional<Normalization> match(const Node& node) const {
    if (is(&node, BinaryOperation::Div)) {
      return match_spread(node.inputs[0], before_unary(node.inputs[1], UnaryOperation::Sqrt));
    }
    for (size_t side = 0; side < 2 && is(&node, BinaryOperation::Mul); ++side) {
      if (auto found = match_spread(node.inputs[side], before_reciprocal_root(node.inputs[1 - side]))) {
        return found;
      }
    }
    return std::nullopt;
  }

 private:
  const Node* producer(ValueId value) const { return value == kNoValue ? nullptr : graph_.producer(value); }

  ValueId before_unary(ValueId value, UnaryOperation operation) const {
    return is(producer(value), operation) ? producer(value)->inputs[0] : kNoValue;
  }

  ValueId before_power(ValueId value, float exponent) const {
    const auto power = with_scalar(graph_, producer(value), BinaryOperation::Pow);
    return power && power->scalar == exponent ? power->value : kNoValue;
  }

  ValueId before_square(ValueId value) const {
    const Node* node = producer(value);
    return is(node, BinaryOperation::Mul) && node->inputs[0] == node->inputs[1] ? node->inputs[0]
                                                                                : before_power(value, 2);
  }

  ValueId before_reciprocal_root(ValueId value) const {
    const Node* node = producer(value);
    if (is(node, BinaryOperation::Div) && scalar_of(graph_, node->inputs[0]) == 1.0F) {
      return before_unary(node->inputs[1], UnaryOperation::Sqrt);
    }
    if (is(node, UnaryOperation::Reciprocal)) {
      return before_unary(node->inputs[0], UnaryOperation::Sqrt);
    }
    return is(node, UnaryOperation::Rsqrt) ? node->inputs[0] : before_power(value, -0.5F);
  }

  /// The axes, if the value is a mean.
  std::optional<AxisSet> averaged_axes(ValueId value) const {
    const auto* reduce = parameters_of<ReduceDescriptor>(producer(value));
    return reduce != nullptr && reduce->operation == ReduceOperation::Mean ? std::optional(reduce->axes) : std::nullopt;
  }

  /// x - mean(x)
  ValueId before_centring(ValueId value, const AxisSet& axes) const {
    const Node* node = producer(value);
    const bool matches = is(node, BinaryOperation::Sub) && averaged_axes(node->inputs[1]) == axes &&
                         producer(node->inputs[1])->inputs[0] == node->inputs[0];
    return matches ? node->inputs[0] : kNoValue;
  }

  /// `spread` must be mean(x^2) + epsilon.
  std::optional<Normalization> match_spread(ValueId x, ValueId spread) const {
    const auto sum = with_scalar(graph_, producer(spread), BinaryOperation::Add);
    const auto axes = sum ? averaged_axes(sum->value) : std::nullopt;
    if (!axes) {
      return std::nullopt;
    }
    // Some exporters subtract the mean twice, once for each use.
    const ValueId squared = before_square(producer(sum->value)->inputs[0]);
    const ValueId uncentred = before_centring(x, *axes);
    if (uncentred != kNoValue && before_centring(squared, *axes) == uncentred) {
      return Normalization{uncentred, {.axes = *axes, .epsilon = sum->scalar}};
    }
    return squared == x
               ? std::optional(Normalization{x, {.axes = *axes, .epsilon = sum->scalar, .subtract_mean = false}})
               : std::nullopt;
  }

  const Graph& graph_;
};

}  // namespace

std::vector<Change> NormalizationPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<ReduceDescriptor>(graph)) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const std::optional<Normalization> found = NormalizationMatcher(graph).match(node);
    if (!found) {
      return {};
    }
    changes.push_back({"recognised a normalisation", node.origin});
    return {graph.add(found->parameters, {found->x}, node.origin)};
  });
  return changes;
}

}  // namespace tercel
