#include <algorithm>
#include <array>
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

/// The coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (i + j < product.size()) {
        product[i + j] += a[i] * b[j];
      } else if (a[i] * b[j] != 0) {
        return std::nullopt;
      }
    }
  }
  return product;
}

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {}

  std::optional<Activation> match(const Node& node) const {
    if (is(&node, BinaryOperation::Mul) || is(&node, BinaryOperation::Div)) {
      Product product;
      return collect_factors(node, 2, product) ? match_product(product) : std::nullopt;
    }
    if (const auto slope = with_scalar(graph_, &node, BinaryOperation::PRelu)) {
      return Activation{slope->value, {.operation = LeakyRelu, .alpha = slope->scalar}};
    }
    return match_bound(node);
  }

 private:
  /// x, if `value` is x + addend.
  ValueId before_adding(ValueId value, float addend) const {
    const auto sum = with_scalar(graph_, graph_.producer(value), BinaryOperation::Add);
    return sum && sum->scalar == addend ? sum->value : kNoValue;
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

  /// `value` as a polynomial in x, however it was bracketed.
  std::optional<Cubic> cubic_in(ValueId x, ValueId value, int depth = 6) const {
    if (value == x) {
      return Cubic{0, 1};
    }
    if (const std::optional<float> scalar = scalar_of(graph_, value)) {
      return Cubic{*scalar};
    }
    const Node* node = depth > 0 ? graph_.producer(value) : nullptr;
    if (const auto power = with_scalar(graph_, node, BinaryOperation::Pow); power && power->value == x) {
      return power->scalar == 2 ? Cubic{0, 0, 1} : power->scalar == 3 ? Cubic{0, 0, 0, 1} : std::optional<Cubic>();
    }
    const bool is_sum = is(node, BinaryOperation::Add);
    auto a = is_sum || is(node, BinaryOperation::Mul) ? cubic_in(x, node->inputs[0], depth - 1) : std::nullopt;
    const auto b = a ? cubic_in(x, node->inputs[1], depth - 1) : std::nullopt;
    if (!b || !is_sum) {
      return b ? times(*a, *b) : std::nullopt;
    }
    std::ranges::transform(*a, *b, a->begin(), std::plus());
    return a;
  }

  /// Whether `value` is 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)).
  bool is_tanh_integral(ValueId x, ValueId value) const {
    const ValueId argument = before(before_adding(value, 1), Tanh);
    const auto cubic = argument != kNoValue ? cubic_in(x, argument) : std::nullopt;
    const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return cubic && std::ranges::equal(*cubic, Cubic{0, slope, 0, slope * 0.044715}, is_close);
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
    const auto quotient = with_scalar(graph_, &node, BinaryOperation::Div);
    if (quotient) {
      product.coefficient /= quotient->scalar;
      collect(quotient->value);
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
    if (coefficient == 0.5 && is_tanh_integral(x, gate)) {
      return GeluTanh;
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
    if (const auto low = with_scalar(graph_, &node, BinaryOperation::Max)) {
      return Activation{low->value, {.operation = Clamp, .alpha = low->scalar, .beta = kInfinity}};
    }
    const auto high = with_scalar(graph_, &node, BinaryOperation::Min);
    if (!high) {
      return std::nullopt;
    }
    if (const Node* inner = private_producer(graph_, high->value); is(inner, Clamp)) {
      ElementwiseUnaryDescriptor clamp = *inner->as<ElementwiseUnaryDescriptor>();
      clamp.beta = std::min(clamp.beta, high->scalar);
      return Activation{inner->inputs[0], clamp};
    }
    return Activation{high->value, {.operation = Clamp, .alpha = -kInfinity, .beta = high->scalar}};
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
