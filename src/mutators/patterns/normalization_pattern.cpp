#include <optional>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/pattern.h"

namespace tercel {
namespace {

using namespace pattern;

struct Normalization {
  ValueId x;
  NormalizeDescriptor parameters;
};

constexpr Pattern mean(const Pattern& x) {
  const NodeTest test = [](const Graph&, const Node& node) {
    const auto* reduce = node.as<ReduceDescriptor>();
    return reduce != nullptr && reduce->operation == ReduceOperation::Mean;
  };
  return operation(test, x);
}

AxisSet axes_of_mean(const Graph& graph, ValueId average) {
  return graph.producer(average)->as<ReduceDescriptor>()->axes;
}

/// x, if `value` is x less its mean over these axes. Otherwise kNoValue.
ValueId before_centring(const Graph& graph, ValueId value, const AxisSet& axes) {
  static constexpr Variable x;
  static constexpr Variable average;
  static constexpr Pattern kCentred = x - (average & mean(x));
  const std::optional<Match> match = kCentred.match(graph, value);
  return match && axes_of_mean(graph, (*match)[average]) == axes ? (*match)[x] : kNoValue;
}

/// RMS normalisation of y, which is layer normalisation of x if y is x less its mean.
std::optional<Normalization> match_normalization(const Graph& graph, const Node& node) {
  static constexpr Variable y;
  static constexpr Variable z;  // The same as y, though some exporters subtract the mean once for each use.
  static constexpr Variable v;
  static constexpr Variable mean_square;
  static constexpr Scalar epsilon;
  static constexpr Pattern kNormalized = (y / sqrt(v) | y * rsqrt(v)).where(v, (mean_square & mean(z * z)) + epsilon);
  const std::optional<Match> found = kNormalized.match(graph, node);
  if (!found) {
    return std::nullopt;
  }
  const Match& match = *found;
  NormalizeDescriptor parameters{.axes = axes_of_mean(graph, match[mean_square]), .epsilon = match[epsilon]};
  const ValueId x = before_centring(graph, match[y], parameters.axes);
  if (x != kNoValue && before_centring(graph, match[z], parameters.axes) == x) {
    return Normalization{x, parameters};
  }
  parameters.subtract_mean = false;
  return match[y] == match[z] ? std::optional(Normalization{match[y], parameters}) : std::nullopt;
}

}  // namespace

std::vector<Change> NormalizationPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<ReduceDescriptor>(graph)) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const std::optional<Normalization> found =
        is_product_or_quotient(node) ? match_normalization(graph, node) : std::nullopt;
    if (!found) {
      return {};
    }
    changes.push_back({"recognised a normalisation", node.origin});
    return {graph.add(found->parameters, {found->x}, node.origin)};
  });
  return changes;
}

}  // namespace tercel
