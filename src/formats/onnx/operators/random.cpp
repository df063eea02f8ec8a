// Operators that draw random numbers. Each run, and each step of a loop, draws new ones. With a seed they depend only
// on that and on the numbers of the run and the steps, so every session gives the same series.

#include "formats/onnx/operators/random.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

Value draw(Builder& b, const OnnxNode& node, Distribution distribution, const Shape& shape) {
  const RandomDescriptor random{.shape = shape, .distribution = distribution, .repeatable = node.has("seed")};
  Value seed = b.scalar(DataType::Int64, std::bit_cast<uint32_t>(node.real("seed", 0.0F)));
  if (random.repeatable) {
    // Large and odd, so that the series of neighbouring seeds do not run into each other. The product wraps.
    constexpr uint64_t kSeedFactor = 0xD1342543DE82EF95;
    for (const Value& number : b.repeats()) {
      seed = b.add(b.mul(seed, b.literal({DataType::Int64, {}}, &kSeedFactor)), number);
    }
  }
  return b.apply(random, {seed});
}

Value in_dtype(Builder& b, const OnnxNode& node, const Value& x, DataType fallback) {
  return b.cast(x, node.has("dtype") ? to_data_type(node.integer("dtype")) : fallback);
}

template <Distribution Kind, bool LikeInput>
Value import_random(Builder& b, const OnnxNode& node) {
  constexpr bool kNormal = Kind == Distribution::Normal;
  const TensorInfo like =
      LikeInput ? node.stored_input(0).info() : TensorInfo{DataType::Float32, Shape(node.integers("shape"))};
  const float offset = node.real(kNormal ? "mean" : "low", 0.0F);
  const float scale = kNormal ? node.real("scale", 1) : node.real("high", 1) - offset;
  const Value x = draw(b, node, Kind, like.shape);
  return in_dtype(b, node, b.add(b.mul(x, b.scalar_like(x, scale)), b.scalar_like(x, offset)), like.type);
}

Value import_bernoulli(Builder& b, const OnnxNode& node) {
  const Value chance = node.input(0);
  const Value drawn = b.cast(draw(b, node, Distribution::Uniform, chance.shape()), chance.type());
  return in_dtype(b, node, b.compare(ComparisonOperation::Less, drawn, chance), node.stored_input(0).type());
}

/// With Gumbel noise added, a logit is the largest with the probability that softmax gives it.
Value import_multinomial(Builder& b, const OnnxNode& node) {
  const Value logits = node.input(0);
  if (logits.rank() != 2) {
    invalid("{} must be a matrix", node.describe_input(0));
  }
  const Value drawn =
      draw(b, node, Distribution::Uniform, {logits.extent(0), node.integer("sample_size", 1), logits.extent(1)});
  const Value noisy = b.sub(b.unsqueeze(logits, Shape{1}), b.cast(b.log(b.neg(b.log(drawn))), logits.type()));
  return in_dtype(b, node, b.squeeze(b.apply(ArgReduceDescriptor{.axis = 2}, {noisy}), Shape{2}), DataType::Int32);
}

constexpr Operator kRandomOperators[] = {
    {"Bernoulli", import_bernoulli, {.attributes = "dtype:type seed:float"}},
    {"Multinomial", import_multinomial, {.attributes = "dtype:type sample_size:int seed:float"}},
    {"RandomNormal",
     import_random<Distribution::Normal, false>,
     {.inputs = 0, .attributes = "dtype:type mean:float scale:float seed:float shape:ints"}},
    {"RandomNormalLike",
     import_random<Distribution::Normal, true>,
     {.attributes = "dtype:type mean:float scale:float seed:float"}},
    {"RandomUniform",
     import_random<Distribution::Uniform, false>,
     {.inputs = 0, .attributes = "dtype:type high:float low:float seed:float shape:ints"}},
    {"RandomUniformLike",
     import_random<Distribution::Uniform, true>,
     {.attributes = "dtype:type high:float low:float seed:float"}},
};

}  // namespace

bool draws_with_seed(const Block& block) {
  return std::ranges::any_of(block.nodes, [](const LinkedNode& linked) {
    const bool draws = std::ranges::any_of(kRandomOperators, [&](const Operator& op) { return &op == linked.op; });
    return (draws && std::ranges::count(linked.attributes, "seed", &Attribute::name) != 0) ||
           std::ranges::any_of(linked.blocks, draws_with_seed);
  });
}

std::span<const Operator> random_operators() {
  return kRandomOperators;
}

}  // namespace tercel::onnx
