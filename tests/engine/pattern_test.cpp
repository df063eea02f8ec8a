#include "mutators/patterns/pattern.h"

#include <limits>
#include <numbers>
#include <optional>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "graph/constants/constant_store.h"

namespace tercel::pattern {
namespace {

constexpr Variable kX;
constexpr Variable kY;
constexpr Scalar kC;

/// A graph with two inputs, which the tests extend.
class PatternTest : public ::testing::Test {
 protected:
  ValueId input() { return graph.add_input({DataType::Float32, {4}}); }
  ValueId number(float value) { return graph.add_literal({DataType::Float32, {1}}, &value); }

  ValueId apply(BinaryOperation function, ValueId left, ValueId right) {
    return graph.add(ElementwiseBinaryDescriptor{.operation = function}, {left, right});
  }

  ValueId apply(UnaryOperation function, ValueId value) {
    return graph.add(ElementwiseUnaryDescriptor{.operation = function}, {value});
  }

  ValueId add(ValueId left, ValueId right) { return apply(BinaryOperation::Add, left, right); }
  ValueId mul(ValueId left, ValueId right) { return apply(BinaryOperation::Mul, left, right); }
  ValueId over(ValueId left, ValueId right) { return apply(BinaryOperation::Div, left, right); }
  ValueId power(ValueId base, float exponent) { return apply(BinaryOperation::Pow, base, number(exponent)); }

  /// What kX stands for, or kNoValue if there is no match.
  ValueId x_of(const Pattern& pattern, ValueId value) {
    const std::optional<Match> match = pattern.match(graph, value);
    return match ? (*match)[kX] : kNoValue;
  }

  ConstantStore constants{reference::evaluate};
  Graph graph{constants};
  const ValueId a = input();
  const ValueId b = input();
};

TEST_F(PatternTest, AVariableIsOneValueWhereverItAppears) {
  EXPECT_EQ(x_of(kX - sqrt(kX), apply(BinaryOperation::Sub, a, apply(UnaryOperation::Sqrt, a))), a);
  EXPECT_EQ(x_of(kX - sqrt(kX), apply(BinaryOperation::Sub, a, apply(UnaryOperation::Sqrt, b))), kNoValue);
}

TEST_F(PatternTest, OnlyCommutativeOperandsChangePlaces) {
  EXPECT_EQ(x_of(kX + 3, add(number(3), a)), a);
  EXPECT_EQ(x_of(kX - 3, apply(BinaryOperation::Sub, number(3), a)), kNoValue);
  EXPECT_EQ(x_of(kX / 4, over(number(4), a)), kNoValue);
}

TEST_F(PatternTest, AnEarlyChoiceIsUndoneWhenALaterPartFails) {
  EXPECT_EQ(x_of((kX + kY) - kX, apply(BinaryOperation::Sub, add(a, b), b)), b);
  const ValueId root = apply(UnaryOperation::Sqrt, a);
  EXPECT_EQ(x_of((kX | sqrt(kX)) - kX, apply(BinaryOperation::Sub, root, a)), a);
}

TEST_F(PatternTest, AProductMatchesInAnyOrderAndBracketing) {
  constexpr Pattern kHalfGated = kX * sigmoid(kX) * 0.5;
  const auto gate = [&] { return apply(UnaryOperation::Sigmoid, a); };
  EXPECT_EQ(x_of(kHalfGated, mul(mul(a, gate()), number(0.5))), a);
  EXPECT_EQ(x_of(kHalfGated, mul(gate(), mul(number(0.5), a))), a);
  EXPECT_EQ(x_of(kHalfGated, mul(mul(a, number(2)), over(gate(), number(4)))), a);
  EXPECT_EQ(x_of(kHalfGated, mul(a, gate())), kNoValue);
  EXPECT_EQ(x_of(kHalfGated, mul(mul(mul(a, b), gate()), number(0.5))), kNoValue);
}

TEST_F(PatternTest, APowerIsARepeatedFactor) {
  EXPECT_EQ(x_of(kX * kX, power(a, 2)), a);
  EXPECT_EQ(x_of(kX * kX * kX, mul(power(a, 2), a)), a);
  EXPECT_EQ(x_of(kX * kX, power(a, 3)), kNoValue);
}

TEST_F(PatternTest, AFactorMayBeAProductItself) {
  const ValueId both = mul(a, b);
  EXPECT_EQ(x_of(kX * 2, mul(both, number(2))), both);
}

TEST_F(PatternTest, AProductThatOthersReadIsNotTakenApart) {
  const ValueId doubled = mul(a, number(2));
  const ValueId result = mul(doubled, number(3));
  EXPECT_EQ(x_of(kX * 6, result), a);
  graph.add_output(doubled);
  EXPECT_EQ(x_of(kX * 6, result), kNoValue);
}

TEST_F(PatternTest, ExtremeFactorsAreNotGathered) {
  EXPECT_EQ(x_of(kX * 2, mul(mul(a, number(0x1p-100F)), number(0x1p101F))), kNoValue);
  EXPECT_EQ(x_of(kX * kC, over(a, number(0))), kNoValue);
}

TEST_F(PatternTest, SumsAreNotRebracketed) {
  EXPECT_EQ(x_of(kX + 3, add(add(a, number(1)), number(2))), kNoValue);
}

TEST_F(PatternTest, OnlyANumberThatFloatCannotHoldMayBeRounded) {
  EXPECT_EQ(x_of(kX / std::numbers::sqrt2, mul(a, number(0.707107F))), a);
  EXPECT_EQ(x_of(kX / std::numbers::sqrt2, mul(a, number(0.707F))), kNoValue);
  EXPECT_EQ(x_of(kX * 0.5, mul(a, number(0.5000001F))), kNoValue);
}

TEST_F(PatternTest, AScalarGivesItsNumberAndIsNeverNan) {
  EXPECT_EQ((kX + kC).match(graph, add(number(7), a)).value()[kC], 7);
  EXPECT_EQ((kC * kX).match(graph, over(a, number(8))).value()[kC], 0.125);
  EXPECT_EQ(x_of(kX + kC, add(a, number(std::numeric_limits<float>::quiet_NaN()))), kNoValue);
  EXPECT_EQ(x_of(kX + kC, add(a, b)), kNoValue);
}

TEST_F(PatternTest, APolynomialMatchesHoweverItIsArrangedUnlessTermsCancel) {
  constexpr Pattern kSum = kX - cubic(kX, 0, 2, 0, 6);
  const auto x_in = [&](ValueId value) { return x_of(kSum, apply(BinaryOperation::Sub, a, value)); };
  const auto expanded = [&] { return add(mul(a, number(2)), mul(power(a, 3), number(6))); };
  EXPECT_EQ(x_in(expanded()), a);
  EXPECT_EQ(x_in(mul(mul(number(2), a), add(mul(mul(a, number(3)), a), number(1)))), a);
  EXPECT_EQ(x_in(mul(expanded(), a)), kNoValue);
  EXPECT_EQ(x_in(add(add(expanded(), number(1e9F)), number(-1e9F))), kNoValue);
}

TEST_F(PatternTest, ADefinitionConstrainsAVariableAndReadOnceItsReaders) {
  constexpr Pattern kShiftedRoot = (kY + 1).where(kY, read_once(sqrt(kX)));
  const ValueId root = apply(UnaryOperation::Sqrt, a);
  const ValueId result = add(root, number(1));
  EXPECT_EQ(x_of(kShiftedRoot, result), a);
  EXPECT_EQ(x_of(kShiftedRoot, add(b, number(1))), kNoValue);
  graph.add_output(root);
  EXPECT_EQ(x_of(kShiftedRoot, result), kNoValue);
}

TEST_F(PatternTest, OffersEveryMatchStartingWithTheGraphsOwnOrder) {
  std::vector<ValueId> offered;
  EXPECT_FALSE((kX + kY).any_match(graph, add(b, a), [&](const Match& match) {
    offered.push_back(match[kX]);
    return false;
  }));
  EXPECT_THAT(offered, ::testing::ElementsAre(b, a));
}

TEST_F(PatternTest, GivesUpOnEndlessProductsAndSums) {
  ValueId product = a;
  ValueId sum = a;
  for (int count = 0; count < 1000; ++count) {
    product = mul(product, number(1));
    sum = add(sum, sum);
  }
  EXPECT_EQ(x_of(kX * kY, product), kNoValue);
  EXPECT_EQ(x_of(kX - cubic(kX, 0, 1, 0, 0), apply(BinaryOperation::Sub, a, sum)), kNoValue);
}

}  // namespace
}  // namespace tercel::pattern
