#include <limits>

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

/// With a seed in the file, each run draws the next numbers of a fixed series, so the seed is part of the state.
Value draw(Builder& b, const TfliteNode& node, Distribution distribution, const Shape& shape) {
  const auto& options = node.options<schema::RandomOptions>();
  const RandomDescriptor random{.shape = shape, .distribution = distribution, .repeatable = has_seed(options)};
  if (!random.repeatable) {
    return b.apply(random, {b.scalar(DataType::Int64, 0)});
  }
  // Large and odd, so that the series of neighbouring seeds do not run into each other.
  constexpr uint64_t kSeedFactor = 0xD1342543DE82EF95;
  constexpr uint64_t kSeedStep = 0x9E3779B97F4A7C15;
  const auto scalar = [&](uint64_t bits) { return b.literal({DataType::Int64, {}}, &bits); };
  Value& seed = node.variables()[node.own_variable()];
  seed = node.variables().is_assigned(node.own_variable())
             ? b.add(seed, scalar(kSeedStep))
             : scalar(static_cast<uint64_t>(options.seed()) * kSeedFactor + static_cast<uint64_t>(options.seed2()));
  return b.apply(random, {seed});
}

template <Distribution Kind>
Value import_random(Builder& b, const TfliteNode& node) {
  return draw(b, node, Kind, resolve_shape(b, node.input(0)));
}

/// Inverse transform sampling: a sample counts the classes whose cumulative probability is at most a uniform draw.
Value import_multinomial(Builder& b, const TfliteNode& node) {
  const Value& logits = node.input(0, 2);
  const int64_t batch = logits.extent(0);
  const int64_t classes = logits.extent(1);
  const int64_t samples = b.resolve_integer(node.input(1));
  if (classes == 0 || samples < 0) {
    invalid("{} samples cannot be drawn from {} classes", samples, classes);
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value is_finite = b.compare(ComparisonOperation::Less, b.abs(logits), b.scalar_like(logits, kInfinity));
  const Value probabilities = b.softmax(b.select(is_finite, logits, b.scalar_like(logits, -kInfinity)), 1);
  const Value totals = b.apply(CumulativeDescriptor{.axis = 2}, {b.reshape(probabilities, {batch, 1, classes})});
  const Value draws =
      b.mul(draw(b, node, Distribution::Uniform, {batch, samples, 1}), b.slice(totals, 2, classes - 1, 1));
  const Value passed = b.cast(b.compare(ComparisonOperation::LessOrEqual, totals, draws), node.output_type());
  return b.reduce(ReduceOperation::Sum, passed, axis_range(2, 3), /*keep_axes=*/false);
}

constexpr OperatorImporter kRandomImporters[] = {
    {Code::RANDOM_UNIFORM, import_random<Distribution::Uniform>, reads<schema::RandomOptions>(1), Scales::Ignored},
    {Code::RANDOM_STANDARD_NORMAL, import_random<Distribution::Normal>, reads<schema::RandomOptions>(1),
     Scales::Ignored},
    {Code::MULTINOMIAL, import_multinomial, reads<schema::RandomOptions>(2), Scales::Ignored},
};

}  // namespace

Family random_operators() {
  return kRandomImporters;
}

}  // namespace tercel::tflite
