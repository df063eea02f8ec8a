#include <algorithm>
#include <limits>
#include <numbers>
#include <optional>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/pattern.h"

namespace tercel {
namespace {

using namespace pattern;

struct Activation {
  ValueId x;
  ElementwiseUnaryDescriptor function;
};

constexpr Pattern relu6(const Pattern& x) {
  const NodeTest test = [](const Graph&, const Node& node) {
    const auto* clamp = node.as<ElementwiseUnaryDescriptor>();
    return is(&node, UnaryOperation::Clamp) && clamp->alpha == 0 && clamp->beta == 6;
  };
  return operation(test, x);
}

/// relu6(x + 3) / 6, as one node.
constexpr Pattern hard_sigmoid(const Pattern& x) {
  const NodeTest test = [](const Graph&, const Node& node) {
    const auto* line = node.as<ElementwiseUnaryDescriptor>();
    return is(&node, UnaryOperation::HardSigmoid) && is_same_number(line->alpha, 1.0 / 6) && line->beta == 0.5F;
  };
  return operation(test, x);
}

/// The activations that are products, most of them of x and a gate.
std::optional<Activation> match_product(const Graph& graph, const Node& node) {
  using enum UnaryOperation;
  struct Formula {
    Pattern pattern;
    ElementwiseUnaryDescriptor function;
  };
  constexpr double kSqrt2 = std::numbers::sqrt2;
  constexpr double kSqrt2OverPi = kSqrt2 * std::numbers::inv_sqrtpi;
  static constexpr Variable x;
  static constexpr Formula kFormulas[]{
      {x * sigmoid(x), {.operation = Silu}},
      {x * (erf(x / kSqrt2) + 1) * 0.5, {.operation = Gelu}},
      {x * (tanh(cubic(x, 0, kSqrt2OverPi, 0, kSqrt2OverPi * 0.044715)) + 1) * 0.5, {.operation = GeluTanh}},
      {x * hard_sigmoid(x) | x * relu6(x + 3) / 6, {.operation = HardSwish}},
      {relu6(x + 3) / 6, {.operation = HardSigmoid, .alpha = 1.0F / 6, .beta = 0.5F}},
      {x * tanh(softplus(x)), {.operation = Mish}},
  };
  for (const Formula& formula : kFormulas) {
    if (const std::optional<Match> match = formula.pattern.match(graph, node)) {
      return Activation{(*match)[x], formula.function};
    }
  }
  return std::nullopt;
}

/// The activations whose parameter is a constant operand.
std::optional<Activation> match_piecewise_linear(const Graph& graph, const Node& node) {
  using enum BinaryOperation;
  using enum UnaryOperation;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  static constexpr Variable x;
  static constexpr Variable clamped;
  static constexpr Scalar c;
  static constexpr Pattern kLeakyRelu = binary<PRelu>(x, c);
  static constexpr Pattern kLowerBound = binary<Max>(x, c);
  static constexpr Pattern kUpperBound = binary<Min>(read_once(clamped & unary<Clamp>(x)) | x, c);
  if (const std::optional<Match> match = kLeakyRelu.match(graph, node)) {
    return Activation{(*match)[x], {.operation = LeakyRelu, .alpha = (*match)[c]}};
  }
  if (const std::optional<Match> match = kLowerBound.match(graph, node)) {
    return Activation{(*match)[x], {.operation = Clamp, .alpha = (*match)[c], .beta = kInfinity}};
  }
  if (const std::optional<Match> match = kUpperBound.match(graph, node)) {
    ElementwiseUnaryDescriptor clamp{.operation = Clamp, .alpha = -kInfinity, .beta = kInfinity};
    if ((*match)[clamped] != kNoValue) {
      clamp = *graph.producer((*match)[clamped])->as<ElementwiseUnaryDescriptor>();  // As in min(relu(x), 6).
    }
    clamp.beta = std::min(clamp.beta, (*match)[c]);
    return Activation{(*match)[x], clamp};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Change> ActivationPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    if (!node.descriptor.is<ElementwiseBinaryDescriptor>()) {
      return {};
    }
    const std::optional<Activation> activation =
        is_product_or_quotient(node) ? match_product(graph, node) : match_piecewise_linear(graph, node);
    if (!activation) {
      return {};
    }
    changes.push_back({"recognised an activation", node.origin});
    return {graph.add(activation->function, {activation->x}, node.origin)};
  });
  return changes;
}

}  // namespace tercel
