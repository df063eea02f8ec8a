// The reference backend against values from outside it: elementwise operations and reductions.

#include "operators/reference_checks.h"

namespace tercel::operator_tests {
namespace {

using enum DataType;
using testing::HasSubstr;

ElementwiseUnaryDescriptor unary(UnaryOperation operation, float alpha = 0, float beta = 0) {
  return {{}, operation, alpha, beta};
}

ElementwiseBinaryDescriptor binary(BinaryOperation operation) {
  return {{}, operation};
}

ReduceDescriptor reduce(ReduceOperation operation, AxisSet axes) {
  return {{}, operation, axes};
}

TEST(ReferenceUnary, AgreesWithPyTorch) {
  using enum UnaryOperation;
  const std::pair<UnaryOperation, std::vector<double>> results[] = {
      {Identity, {-0.75, 0.5, 2.5}},
      {Abs, {0.75, 0.5, 2.5}},
      {Neg, {0.75, -0.5, -2.5}},
      {Sign, {-1, 1, 1}},
      {Clamp, {0.25, 0.5, 0.625}},
      {Ceil, {-0, 1, 3}},
      {Floor, {-1, 0, 2}},
      {Round, {-1, 0, 2}},
      {Reciprocal, {-1.333333, 2, 0.4}},
      {Sqrt, {kNan, 0.7071068, 1.581139}},
      {Rsqrt, {kNan, 1.414214, 0.6324555}},
      {Exp, {0.4723666, 1.648721, 12.18249}},
      {Log, {kNan, -0.6931472, 0.9162907}},
      {Erf, {-0.7111556, 0.5204999, 0.999593}},
      {Sin, {-0.6816388, 0.4794255, 0.5984721}},
      {Cos, {0.7316889, 0.8775826, -0.8011436}},
      {Tan, {-0.9315965, 0.5463025, -0.7470223}},
      {Asin, {-0.8480621, 0.5235988, kNan}},
      {Acos, {2.418858, 1.047198, kNan}},
      {Atan, {-0.6435011, 0.4636476, 1.19029}},
      {Sinh, {-0.8223167, 0.5210953, 6.050204}},
      {Cosh, {1.294683, 1.127626, 6.132289}},
      {Tanh, {-0.635149, 0.4621172, 0.9866143}},
      {Asinh, {-0.6931472, 0.4812118, 1.647231}},
      {Acosh, {kNan, kNan, 1.566799}},
      {Atanh, {-0.9729551, 0.5493061, kNan}},
      {LeakyRelu, {-0.1875, 0.5, 2.5}},
      {Elu, {-0.1319084, 0.5, 2.5}},
      {Sigmoid, {0.3208213, 0.6224593, 0.9241418}},
      {HardSigmoid, {0.4375, 0.75, 1}},
      {Silu, {-0.240616, 0.3112297, 2.310355}},
      {HardSwish, {-0.28125, 0.2916667, 2.291667}},
      {Gelu, {-0.1699705, 0.3457312, 2.484476}},
      {GeluTanh, {-0.1700394, 0.345714, 2.484916}},
      {Softplus, {0.386871, 0.974077, 2.57889}},
      {Mish, {-0.2764947, 0.3752452, 2.471392}},
  };
  for (const auto& [operation, expected] : results) {
    SCOPED_TRACE(static_cast<int>(operation));
    for (const DataType type : {Float32, Float64}) {
      EXPECT_OUTPUT(unary(operation, 0.25F, 0.625F), {row({-0.75, 0.5, 2.5}, type)}, row(expected, type), kSixDigits);
    }
  }
}

TEST(ReferenceUnary, SurvivesOverflowInExp) {
  using enum UnaryOperation;
  EXPECT_OUTPUT(unary(Sigmoid), {row({-110, 110, -1000})}, row({0, 1, 0}));
  EXPECT_OUTPUT(unary(GeluTanh), {row({10.6, -10.6})}, row({10.6, 0}), kSixDigits);
  EXPECT_OUTPUT(unary(Softplus), {row({1000, -1000})}, row({1000, 0}));
  EXPECT_OUTPUT(unary(Mish), {row({1000, -1000})}, row({1000, 0}));
}

TEST(ReferenceUnary, ClampKeepsNanAndPrefersTheUpperBound) {
  EXPECT_OUTPUT(unary(UnaryOperation::Clamp, 0, kInfinity), {row({kNan, -kInfinity, kInfinity})},
                row({kNan, 0, kInfinity}));
  EXPECT_OUTPUT(unary(UnaryOperation::Clamp, 2, 1), {row({0, 3})}, row({1, 1}));
}

TEST(ReferenceUnary, IntegersWrapAndBoundsSaturate) {
  using enum UnaryOperation;
  EXPECT_OUTPUT(unary(Abs), {row({-128, -5, 5}, Int8)}, row({-128, 5, 5}, Int8));
  EXPECT_OUTPUT(unary(Neg), {int64_row({INT64_MIN, 3})}, int64_row({INT64_MIN, -3}));
  EXPECT_OUTPUT(unary(Sign), {row({-9, 0, 9}, Int16)}, row({-1, 0, 1}, Int16));
  EXPECT_OUTPUT(unary(Clamp, 300, kInfinity), {row({7}, UInt8)}, row({255}, UInt8));
  EXPECT_OUTPUT(unary(Clamp, 0, kInfinity), {int64_row({-1, INT64_MAX - 1})}, int64_row({0, INT64_MAX - 1}));
  EXPECT_OUTPUT(unary(LogicalNot), {row({0, 1}, Bool)}, row({1, 0}, Bool));
}

TEST(ReferenceBinary, BroadcastsBothOperands) {
  EXPECT_OUTPUT(binary(BinaryOperation::Sub), {floats({2, 1, 2}, {10, 20, 30, 40}), floats({1, 3, 1}, {1, 2, 3})},
                floats({2, 3, 2}, {9, 19, 8, 18, 7, 17, 29, 39, 28, 38, 27, 37}));
}

TEST(ReferenceBinary, FollowsCAndPythonForEachPairOfSigns) {
  using enum BinaryOperation;
  const std::pair<BinaryOperation, std::vector<double>> results[] = {
      {Add, {9, -5, 5, -9, -3}},  {Mul, {14, -14, -14, 14, -18}}, {FloorDiv, {3, -4, -4, 3, -2}},
      {Mod, {1, -1, 1, -1, 0}},   {FloorMod, {1, 1, -1, -1, 0}},  {Max, {7, 2, 7, -2, 3}},
      {Min, {2, -7, -2, -7, -6}}, {PRelu, {7, -14, 7, 14, -18}}};
  for (const DataType type : {Float32, Float64, Int8, Int32, Int64}) {
    const Inputs operands{row({7, -7, 7, -7, -6}, type), row({2, 2, -2, -2, 3}, type)};
    for (const auto& [operation, expected] : results) {
      EXPECT_OUTPUT(binary(operation), operands, row(expected, type));
    }
    EXPECT_OUTPUT(binary(Div), operands, row({3.5, -3.5, -3.5, 3.5, -2}, type));
  }
}

TEST(ReferenceBinary, KeepsEveryBitOfWideIntegers) {
  using enum BinaryOperation;
  EXPECT_OUTPUT(binary(Div), {int64_row({int64_t{1} << 40}), int64_row({11})}, int64_row({99'955'602'525}));
  EXPECT_OUTPUT(binary(Pow), {int64_row({3}), int64_row({39})}, int64_row({4'052'555'153'018'976'267}));
  const Tensor all_ones = int64_row({-1}).cast(UInt64);
  EXPECT_OUTPUT(binary(Div), {all_ones, row({2}, UInt64)}, int64_row({INT64_MAX}).cast(UInt64));
  EXPECT_OUTPUT(binary(Max), {all_ones, row({2}, UInt64)}, all_ones);
}

TEST(ReferenceBinary, WrapsOnOverflow) {
  using enum BinaryOperation;
  EXPECT_OUTPUT(binary(Add), {row({200}, UInt8), row({100}, UInt8)}, row({44}, UInt8));
  EXPECT_OUTPUT(binary(Add), {int64_row({INT64_MAX}), int64_row({1})}, int64_row({INT64_MIN}));
  EXPECT_OUTPUT(binary(Div), {row({INT32_MIN}, Int32), row({-1}, Int32)}, row({INT32_MIN}, Int32));
  EXPECT_OUTPUT(binary(FloorDiv), {int64_row({INT64_MIN}), int64_row({-1})}, int64_row({INT64_MIN}));
  EXPECT_OUTPUT(binary(Mod), {int64_row({INT64_MIN}), int64_row({-1})}, int64_row({0}));
}

TEST(ReferenceBinary, RefusesToDivideAnIntegerByZero) {
  using enum BinaryOperation;
  for (const BinaryOperation operation : {Div, FloorDiv, Mod, FloorMod}) {
    EXPECT_THAT(reference_error(binary(operation), {int64_row({7}), int64_row({0})}),
                HasSubstr("7 is divided by zero"));
  }
  EXPECT_OUTPUT(binary(Div), {row({1, 0}), row({0})}, row({kInfinity, kNan}));
}

TEST(ReferenceBinary, RaisesToPowersAndFindsAngles) {
  using enum BinaryOperation;
  EXPECT_OUTPUT(binary(Pow), {row({-2, 9, -8, 0}), row({3, -0.5, 0.5, 0})}, row({-8, 1.0 / 3, kNan, 1}));
  EXPECT_OUTPUT(binary(Pow), {int64_row({2, 1, -1, -1}), int64_row({-1, -5, -5, -4})}, int64_row({0, 1, -1, 1}));
  EXPECT_OUTPUT(binary(Atan2), {row({1, -1}), row({-1, 0})}, row({2.356194, -1.570796}), kSixDigits);
}

TEST(ReferenceBinary, CombinesAndShiftsBits) {
  using enum BinaryOperation;
  EXPECT_OUTPUT(binary(And), {row({12}, Int8), row({10}, Int8)}, row({8}, Int8));
  EXPECT_OUTPUT(binary(Or), {row({12}, UInt32), row({10}, UInt32)}, row({14}, UInt32));
  EXPECT_OUTPUT(binary(Xor), {row({0, 1}, Bool), row({1}, Bool)}, row({1, 0}, Bool));
  EXPECT_OUTPUT(binary(ShiftLeft), {row({3}, Int8), row({1, 7, 8, 64, -1}, Int8)}, row({6, -128, 0, 0, 0}, Int8));
  EXPECT_OUTPUT(binary(ShiftRight), {row({-8}, Int8), row({1, 8, 64, -1}, Int8)}, row({-4, -1, -1, -1}, Int8));
  EXPECT_OUTPUT(binary(ShiftRight), {row({248}, UInt8), row({1, 8, 64}, UInt8)}, row({124, 0, 0}, UInt8));
}

TEST(ReferenceBinary, MaxAndMinGiveNanFromEitherSide) {
  for (const BinaryOperation operation : {BinaryOperation::Max, BinaryOperation::Min}) {
    EXPECT_OUTPUT(binary(operation), {row({kNan, 1}), row({1, kNan})}, row({kNan, kNan}));
  }
}

TEST(ReferenceComparison, OnlyNotEqualHoldsForNan) {
  using enum ComparisonOperation;
  const std::pair<ComparisonOperation, std::vector<double>> results[] = {
      {Equal, {0, 1, 0, 0}},       {NotEqual, {1, 0, 1, 1}}, {Less, {1, 0, 0, 0}},
      {LessOrEqual, {1, 1, 0, 0}}, {Greater, {0, 0, 1, 0}},  {GreaterOrEqual, {0, 1, 1, 0}}};
  for (const auto& [operation, expected] : results) {
    EXPECT_OUTPUT(ComparisonDescriptor{{}, operation}, {row({1, 2, 3, kNan}), row({2})}, row(expected, Bool));
  }
}

TEST(ReferenceSelect, BroadcastsAllThreeInputs) {
  EXPECT_OUTPUT(
      SelectDescriptor{},
      {tensor(Bool, {2, 1}, {1, 0}), tensor(DataType::Float16, {1, 2}, {1, 2}), tensor(DataType::Float16, {1, 1}, {9})},
      tensor(DataType::Float16, {2, 2}, {1, 2, 9, 9}));
}

TEST(ReferenceCast, TruncatesAndSaturatesFloatsButWrapsIntegers) {
  const auto cast = [](const Tensor& x, DataType type) {
    return numbers_in(reference_output(CastDescriptor{{}, type}, {x}));
  };
  EXPECT_THAT(cast(row({-1.9, 1.9, 300, -300, kNan}), Int8), testing::ElementsAre(-1, 1, 127, -128, 0));
  EXPECT_THAT(cast(int64_row({300, -1}), UInt8), testing::ElementsAre(44, 255));
  EXPECT_THAT(cast(row({0, 0.5, kNan}), Bool), testing::ElementsAre(0, 1, 1));
  EXPECT_THAT(cast(row({2049, 2051, 65520}), DataType::Float16), testing::ElementsAre(2048, 2052, kInfinity));
}

TEST(ReferenceReduce, ReducesAxesThatAreNotNeighbours) {
  using enum ReduceOperation;
  const Tensor x = counting({2, 2, 2}, 1);
  EXPECT_OUTPUT(reduce(Sum, 0b101), {x}, floats({1, 2, 1}, {14, 22}));
  EXPECT_OUTPUT(reduce(Mean, 0b101), {x}, floats({1, 2, 1}, {3.5, 5.5}));
  EXPECT_OUTPUT(reduce(Product, 0b101), {x}, floats({1, 2, 1}, {60, 672}));
  EXPECT_OUTPUT(reduce(Max, 0b010), {x}, floats({2, 1, 2}, {3, 4, 7, 8}));
  EXPECT_OUTPUT(reduce(Min, 0b010), {x}, floats({2, 1, 2}, {1, 2, 5, 6}));
}

TEST(ReferenceReduce, LosesNothingInALongSumOrAMeanOfIntegers) {
  EXPECT_OUTPUT(reduce(ReduceOperation::Sum, 1), {row({1e8, 1, 1, -1e8})}, row({2}));
  EXPECT_OUTPUT(reduce(ReduceOperation::Mean, 1), {row({-100, -101}, Int8)}, row({-100}, Int8));
}

TEST(ReferenceReduce, GivesTheIdentityOverNoElements) {
  using enum ReduceOperation;
  const std::tuple<ReduceOperation, DataType, double> identities[] = {
      {Sum, Float32, 0}, {Product, Float32, 1},      {Mean, Float32, kNan},
      {Mean, Int32, 0},  {Max, Float32, -kInfinity}, {Min, Float32, kInfinity},
      {Max, Int8, -128}, {Min, UInt16, 65535},       {Max, Bool, 0},
      {Min, Bool, 1}};
  for (const auto& [operation, type, identity] : identities) {
    EXPECT_OUTPUT(reduce(operation, 1), {Tensor(type, {0})}, row({identity}, type));
  }
}

TEST(ReferenceReduce, FindsNanAtEveryPosition) {
  for (int64_t count = 1; count <= 33; ++count) {
    const Tensor x = generate(Float32, {count, count}, [&](int64_t i) { return i % (count + 1) == 0 ? kNan : i; });
    const Tensor positions = counting({count, 1}).cast(Int64);
    EXPECT_OUTPUT(reduce(ReduceOperation::Max, 0b10), {x}, floats({count, 1}, {kNan}));
    EXPECT_OUTPUT(reduce(ReduceOperation::Min, 0b10), {x}, floats({count, 1}, {kNan}));
    EXPECT_OUTPUT(ArgReduceDescriptor{.axis = 1, .largest = true}, {x}, positions);
    EXPECT_OUTPUT(ArgReduceDescriptor{.axis = 1, .largest = false}, {x}, positions);
  }
}

TEST(ReferenceArgReduce, PicksTheFirstOrLastOfEquals) {
  const Tensor x = floats({4, 2}, {1, 5, 3, 2, 3, 2, 1, 4});
  EXPECT_OUTPUT(ArgReduceDescriptor{}, {x}, int64s({1, 2}, {1, 0}));
  EXPECT_OUTPUT(ArgReduceDescriptor{.last_of_equals = true}, {x}, int64s({1, 2}, {2, 0}));
  EXPECT_OUTPUT(ArgReduceDescriptor{.largest = false}, {x}, int64s({1, 2}, {0, 1}));
  EXPECT_OUTPUT(ArgReduceDescriptor{.largest = false, .last_of_equals = true}, {x}, int64s({1, 2}, {3, 2}));
}

TEST(ReferenceCumulative, MatchesTheExamplesOfOnnx) {
  const Tensor x = row({1, 2, 3});
  EXPECT_OUTPUT(CumulativeDescriptor{}, {x}, row({1, 3, 6}));
  EXPECT_OUTPUT(CumulativeDescriptor{.exclusive = true}, {x}, row({0, 1, 3}));
  EXPECT_OUTPUT(CumulativeDescriptor{.reverse = true}, {x}, row({6, 5, 3}));
  EXPECT_OUTPUT(CumulativeDescriptor{.exclusive = true, .reverse = true}, {x}, row({5, 3, 0}));
  EXPECT_OUTPUT(CumulativeDescriptor{.product = true}, {counting({2, 3}, 1)}, floats({2, 3}, {1, 2, 3, 4, 10, 18}));
}

TEST(ReferenceTopK, KeepsEqualsInOrderAndRanksNanLargest) {
  const Tensor x = floats({5, 2}, {2, 0, kNan, 0, 7, 0, 2, 0, 1, 3});
  const std::vector<Tensor> largest = reference_outputs(TopKDescriptor{.k = 3}, {x});
  EXPECT_EQ(difference(largest[0], floats({3, 2}, {kNan, 3, 7, 0, 2, 0})), "");
  EXPECT_EQ(difference(largest[1], int64s({3, 2}, {1, 4, 2, 0, 0, 1})), "");
  const std::vector<Tensor> smallest = reference_outputs(TopKDescriptor{.k = 5, .largest = false}, {x});
  EXPECT_EQ(difference(smallest[1], int64s({5, 2}, {4, 0, 0, 1, 3, 2, 2, 3, 1, 4})), "");
}

TEST(ReferenceSoftmax, TakesLargeLogitsAndMasks) {
  const Tensor x = floats({3, 2}, {9999, 0, 10000, -kInfinity, 10001, 0});
  EXPECT_OUTPUT(SoftmaxDescriptor{}, {x}, floats({3, 2}, {0.0900306, 0.5, 0.2447285, 0, 0.665241, 0.5}), kSixDigits);
  EXPECT_OUTPUT(SoftmaxDescriptor{.logarithm = true}, {x},
                floats({3, 2}, {-2.407606, -0.693147, -1.407606, -kInfinity, -0.407606, -0.693147}), kSixDigits);
}

TEST(ReferenceSoftmax, KeepsTheLogarithmOfAProbabilityNearOne) {
  // -log(1 + 2 exp(-40)), which is lost if the sum is taken first, even in float64.
  EXPECT_OUTPUT(SoftmaxDescriptor{.logarithm = true}, {row({0, -40, -40})}, row({-8.496709e-18, -40, -40}),
                Tolerance{.absolute = 0, .relative = 1e-6});
}

TEST(ReferenceNormalize, KeepsASmallVarianceBesideALargeMean) {
  EXPECT_OUTPUT(NormalizeDescriptor{.axes = 1}, {counting({4}, 40000)}, row({-1.341635, -0.447212, 0.447212, 1.341635}),
                kSixDigits);
}

TEST(ReferenceNormalize, TakesValuesWhoseSquaresOverflowTheirType) {
  EXPECT_OUTPUT(NormalizeDescriptor{.axes = 1}, {row({-1e30, 1e30})}, row({-1, 1}));
  EXPECT_OUTPUT(NormalizeDescriptor{.axes = 1}, {row({-1000, 1000}, DataType::Float16)},
                row({-1, 1}, DataType::Float16));
}

TEST(ReferenceNormalize, CanDivideByTheRootMeanSquare) {
  EXPECT_OUTPUT(NormalizeDescriptor{.axes = 1, .epsilon = 3.5F, .subtract_mean = false}, {row({3, 4})}, row({0.75, 1}));
}

}  // namespace
}  // namespace tercel::operator_tests
