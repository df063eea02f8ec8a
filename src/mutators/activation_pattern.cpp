#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

using enum UnaryOperation;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Within a few roundings, as the same number is when different exporters write it.
bool is_close(double found, double wanted) {
  return std::abs(found - wanted) <= 4e-6 * std::abs(wanted);
}

struct Activation {
  ValueId x;
  ElementwiseUnaryDescriptor function;
};

/// coefficient * factors[0] * factors[1] ..., however it was bracketed.
struct Product {
  double coefficient = 1;
  PerAxis<ValueId> factors;
};

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {}

  std::optional<Activation> match(const Node& node) const {
    if (is(&node, BinaryOperation::Mul) || is(&node, BinaryOperation::Div)) {
      Product product;
      return collect_factors(node, 2, product) ? match_product(product) : std::nullopt;
    }
    if (const auto slope = with_scalar(&node, BinaryOperation::PRelu)) {
      return Activation{slope->first, {.operation = LeakyRelu, .alpha = slope->second}};
    }
    return match_bound(node);
  }

 private:
  std::optional<std::pair<ValueId, float>> with_scalar(const Node* node, BinaryOperation operation) const {
    const auto operands = with_constant(graph_, node, operation);
    const auto scalar = operands ? scalar_of(graph_, operands->constant) : std::nullopt;
    return scalar && !std::isnan(*scalar) ? std::optional(std::pair(operands->value, *scalar)) : std::nullopt;
  }

  /// x, if `value` is x + addend.
  ValueId before_adding(ValueId value, float addend) const {
    const auto sum = with_scalar(graph_.producer(value), BinaryOperation::Add);
    return sum && sum->second == addend ? sum->first : kNoValue;
  }

  /// x, if `value` is operation(x).
  ValueId before(ValueId value, UnaryOperation operation) const {
    return value != kNoValue && is(graph_.producer(value), operation) ? graph_.producer(value)->inputs[0] : kNoValue;
  }

  /// x, if `value` is clamp(x + 3, 0, 6).
  ValueId before_shifted_relu6(ValueId value) const {
    const ValueId sum = before(value, Clamp);
    const bool is_relu6 = sum != kNoValue && *graph_.producer(value)->as<ElementwiseUnaryDescriptor>() ==
                                                 ElementwiseUnaryDescriptor{.operation = Clamp, .alpha = 0, .beta = 6};
    return is_relu6 ? before_adding(sum, 3) : kNoValue;
  }

  /// x, if `value` is 1 + erf(x / sqrt(2)).
  ValueId before_gaussian_integral(ValueId value) const {
    const ValueId scaled = before(before_adding(value, 1), Erf);
    Product product;
    const bool matches = scaled != kNoValue && graph_.producer(scaled) != nullptr &&
                         collect_factors(*graph_.producer(scaled), 0, product) && product.factors.size() == 1 &&
                         is_close(product.coefficient, 1 / std::numbers::sqrt2);
    return matches ? product.factors[0] : kNoValue;
  }

  /// False, with nothing collected, if the node is not a product.
  bool collect_factors(const Node& node, int depth, Product& product) const {
    const auto collect = [&](ValueId value) {
      const Node* inner = depth > 0 ? private_producer(graph_, value) : nullptr;
      if (const std::optional<float> scalar = scalar_of(graph_, value)) {
        product.coefficient *= *scalar;
      } else if (inner == nullptr || !collect_factors(*inner, depth - 1, product)) {
        product.factors.push_back(value);
      }
    };
    if (is(&node, BinaryOperation::Mul)) {
      std::ranges::for_each(node.inputs, collect);
      return true;
    }
    const auto quotient = with_scalar(&node, BinaryOperation::Div);
    if (quotient) {
      product.coefficient /= quotient->second;
      collect(quotient->first);
    }
    return quotient.has_value();
  }

  /// The function that x * gate * coefficient is.
  std::optional<UnaryOperation> match_gate(ValueId x, ValueId gate, double coefficient) const {
    if (coefficient == 1 && before(gate, Sigmoid) == x) {
      return Silu;
    }
    if (coefficient == 1 && before(before(gate, Tanh), Softplus) == x) {
      return Mish;
    }
    if (coefficient == 1 && before(gate, HardSigmoid) == x) {
      const auto& sigmoid = *graph_.producer(gate)->as<ElementwiseUnaryDescriptor>();
      return is_close(sigmoid.alpha, 1.0 / 6) && sigmoid.beta == 0.5F ? std::optional(HardSwish) : std::nullopt;
    }
    if (is_close(coefficient, 1.0 / 6) && before_shifted_relu6(gate) == x) {
      return HardSwish;
    }
    return coefficient == 0.5 && before_gaussian_integral(gate) == x ? std::optional(Gelu) : std::nullopt;
  }

  std::optional<Activation> match_product(const Product& product) const {
    const PerAxis<ValueId>& factors = product.factors;
    if (factors.size() == 1 && is_close(product.coefficient, 1.0 / 6)) {
      if (const ValueId x = before_shifted_relu6(factors[0]); x != kNoValue) {
        return Activation{x, {.operation = HardSigmoid, .alpha = 1.0F / 6, .beta = 0.5F}};
      }
    }
    for (size_t side = 0; side < 2 && factors.size() == 2; ++side) {
      if (const auto operation = match_gate(factors[side], factors[1 - side], product.coefficient)) {
        return Activation{factors[side], {.operation = *operation}};
      }
    }
    return std::nullopt;
  }

  /// max(x, low), min(x, high), and an upper bound on what is clamped already, as in min(relu(x), 6).
  std::optional<Activation> match_bound(const Node& node) const {
    if (const auto low = with_scalar(&node, BinaryOperation::Max)) {
      return Activation{low->first, {.operation = Clamp, .alpha = low->second, .beta = kInfinity}};
    }
    const auto high = with_scalar(&node, BinaryOperation::Min);
    if (!high) {
      return std::nullopt;
    }
    if (const Node* inner = private_producer(graph_, high->first); is(inner, Clamp)) {
      ElementwiseUnaryDescriptor clamp = *inner->as<ElementwiseUnaryDescriptor>();
      clamp.beta = std::min(clamp.beta, high->second);
      return Activation{inner->inputs[0], clamp};
    }
    return Activation{high->first, {.operation = Clamp, .alpha = -kInfinity, .beta = high->second}};
  }

  const Graph& graph_;
};

}  // namespace

std::vector<Change> ActivationPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const std::optional<Activation> activation = Matcher(graph).match(node);
    if (!activation) {
      return {};
    }
    changes.push_back({"recognised an activation", node.origin});
    return {graph.add(activation->function, {activation->x}, node.origin)};
  });
  return changes;
}

}  // namespace tercel
