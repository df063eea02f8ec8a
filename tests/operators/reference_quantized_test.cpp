// The reference backend's integer arithmetic against hand calculations.

#include <numbers>

#include "graph/definitions/requantize.h"
#include "operators/reference_checks.h"

namespace tercel::operator_tests {
namespace {

using enum DataType;

/// To the whole of int8 or int16, with no zero points.
IntegerArithmetic signed_output(DataType type, std::vector<double> multipliers) {
  const int32_t highest = type == Int8 ? 127 : 32767;
  return {.weight_zero_points = {0},
          .multipliers = std::move(multipliers),
          .output_type = type,
          .output_min = -highest - 1,
          .output_max = highest};
}

/// Requantizes each of `sums`, which are the biases of a product of zeros.
Tensor requantized(DataType type, double multiplier, const std::vector<int64_t>& sums) {
  const int64_t count = std::ssize(sums);
  return reference_output(
      MatMulDescriptor{.quantized = signed_output(type, {multiplier})},
      {Tensor(type, {1, 1}), Tensor(Int8, {1, count}), int64_row(sums).cast(type == Int8 ? Int32 : Int64)});
}

MATCHER_P(holds, values, "") {
  *result_listener << testing::PrintToString(numbers_in(arg));
  return numbers_in(arg) == values;
}

using Numbers = std::vector<double>;

TEST(ReferenceQuantize, RoundsTiesToEvenBeforeAddingTheZeroPoint) {
  const Tensor x = row({0.25, 0.75, 1.25, 1.75, -0.25, -0.75});
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int8, {{0.5}, {0}}}, {x}, row({0, 2, 2, 4, 0, -2}, Int8));
  EXPECT_OUTPUT(QuantizeDescriptor{{}, UInt8, {{0.5}, {3}}}, {x}, row({3, 5, 5, 7, 3, 1}, UInt8));
}

TEST(ReferenceQuantize, SaturatesAndTakesNanToTheZeroPoint) {
  const Tensor x = row({kNan, kInfinity, -kInfinity, 3e9, -3e9});
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int8, {{1}, {-7}}}, {x}, row({-7, 127, -128, 127, -128}, Int8));
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int32, {{1}, {5}}}, {x},
                row({5, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN}, Int32));
}

TEST(ReferenceQuantize, GivesEachPositionOfTheAxisItsOwnParameters) {
  const Tensor x = floats({2, 2}, {4, 8, 12, 16});
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int8, {{1, 4}, {0, 10}, 0}}, {x}, tensor(Int8, {2, 2}, {4, 8, 13, 14}));
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int8, {{1, 4}, {0, 10}, 1}}, {x}, tensor(Int8, {2, 2}, {4, 12, 12, 14}));
}

TEST(ReferenceQuantize, ChangesTheScaleOfWhatWasDequantized) {
  const Tensor real = reference_output(DequantizeDescriptor{{}, {{1.0F / 255}, {-128}}}, {row({127}, Int8)});
  EXPECT_OUTPUT(QuantizeDescriptor{{}, Int8, {{0.05F}, {-1}}}, {real}, row({19}, Int8));
}

TEST(ReferenceDequantize, SubtractsTheZeroPointExactly) {
  EXPECT_OUTPUT(DequantizeDescriptor{{}, {{2}, {1}}}, {row({0x1p24 + 1, INT32_MIN}, Int32)}, row({0x1p25, -0x1p32}));
}

TEST(ReferenceLookup, IndexesByTheBitsOfASignedInput) {
  const Tensor table = generate(UInt8, {256}, [](int64_t index) { return static_cast<double>(255 - index); });
  EXPECT_OUTPUT(LookupDescriptor{}, {row({0, 127, -128, -1}, Int8), table}, row({255, 128, 127, 0}, UInt8));
}

TEST(ReferenceRequantization, RoundsTiesToEvenAtBothWidths) {
  for (const DataType type : {Int8, Int16}) {
    EXPECT_THAT(requantized(type, 0.5, {1, 3, 5, -1, -3, -5}), holds(Numbers{0, 2, 2, 0, -2, -2}));
    EXPECT_THAT(requantized(type, 0.75, {2, 6, -2, -6}), holds(Numbers{2, 4, -2, -4}));
  }
}

TEST(ReferenceRequantization, TakesAnEightBitSumThroughAFloat) {
  // The float nearest to the sum lacks the 1 that would have broken the tie at 64.5.
  EXPECT_THAT(requantized(Int8, 0x1p-18, {(1 << 24) + (1 << 17) + 1}), holds(Numbers{64}));
}

TEST(ReferenceRequantization, KeepsEveryBitOfASixteenBitSum) {
  const int64_t tie = (int64_t{1} << 40) + (int64_t{1} << 30);
  EXPECT_THAT(requantized(Int16, 0x1p-31, {tie, tie + 1, -tie, -tie - 1}), holds(Numbers{512, 513, -512, -513}));
}

TEST(ReferenceRequantization, SurvivesMultipliersOfAnySize) {
  EXPECT_THAT(requantized(Int8, 1e300, {-1, 0, 1}), holds(Numbers{-128, 0, 127}));
  EXPECT_THAT(requantized(Int16, 1e300, {-1, 0, INT64_MAX}), holds(Numbers{-32768, 0, 32767}));
  EXPECT_THAT(requantized(Int8, 1e-300, {INT32_MIN, INT32_MAX}), holds(Numbers{0, 0}));
  EXPECT_THAT(requantized(Int16, 1e-300, {INT64_MIN, INT64_MAX}), holds(Numbers{0, 0}));
}

TEST(ReferenceQuantizedMatMul, DoesNotSaturateItsProductsAndWrapsAt32Bits) {
  const MatMulDescriptor sums{.quantized = IntegerArithmetic{.weight_zero_points = {0}}};
  EXPECT_OUTPUT(sums, {tensor(UInt8, {1, 64}, {255}), tensor(Int8, {64, 1}, {127})}, tensor(Int32, {1, 1}, {2072640}));
  EXPECT_OUTPUT(sums, {tensor(UInt8, {1, 1}, {1}), tensor(Int8, {1, 1}, {1}), row({INT32_MAX}, Int32)},
                tensor(Int32, {1, 1}, {INT32_MIN}));
}

TEST(ReferenceQuantizedMatMul, GivesEachColumnItsZeroPointInEitherLayout) {
  const IntegerArithmetic arithmetic{.input_zero_points = {1}, .weight_zero_points = {1, 5}};
  const Tensor a = tensor(Int8, {1, 3}, {2, 11, 101});
  const Tensor sums = tensor(Int32, {1, 2}, {321, -123});
  EXPECT_OUTPUT(MatMulDescriptor{.quantized = arithmetic}, {a, tensor(Int8, {3, 2}, {2, 2, 3, 3, 4, 4})}, sums);
  EXPECT_OUTPUT(MatMulDescriptor{.transpose_b = true, .quantized = arithmetic}, {a, tensor(Int8, {2, 3}, {2, 3, 4})},
                sums);
}

TEST(ReferenceQuantizedConvolution, PadsWithTheZeroPointAndScalesEachChannel) {
  // The sums, with their biases, are 5, 15, 9 and 3, 5, -1.
  const IntegerArithmetic arithmetic{{10}, {0, 2}, {0.5, 2}, UInt8, /*zero point*/ 3, /*min*/ 3, /*max*/ 12};
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = {{3, 1, 1, 1, 1}}, .quantized = arithmetic},
                {tensor(UInt8, {1, 3, 1}, {10, 12, 14}), tensor(Int8, {2, 3, 1}, {1, 2, 3}), row({-1, 1}, Int32)},
                tensor(UInt8, {1, 3, 2}, {5, 9, 11, 12, 7, 3}));
}

TEST(ReferenceQuantizedConvolution, SpreadsEachInputWhenTransposed) {
  const IntegerArithmetic arithmetic{.input_zero_points = {-5}, .weight_zero_points = {100}};
  EXPECT_OUTPUT(TransposeConvolutionDescriptor{.window = {{2, 3}}, .quantized = arithmetic},
                {tensor(Int8, {1, 2, 1}, {-4, -3}), tensor(UInt8, {1, 2, 1}, {103, 104})},
                tensor(Int32, {1, 5, 1}, {3, 4, 0, 6, 8}));
}

TEST(ReferenceQuantizedBinary, ScalesEachOperandAndRoundsOnce) {
  using enum BinaryOperation;
  IntegerArithmetic arithmetic = signed_output(Int8, {0.5, 0.25});
  arithmetic.input_zero_points = {1, -2};
  const Inputs inputs{row({2, 4, 127, -128}, Int8), row({0}, Int8)};
  EXPECT_OUTPUT(ElementwiseBinaryDescriptor{{}, Add, arithmetic}, inputs, row({1, 2, 64, -64}, Int8));
  EXPECT_OUTPUT(ElementwiseBinaryDescriptor{{}, Sub, arithmetic}, inputs, row({0, 1, 62, -65}, Int8));
  arithmetic.multipliers = {0.75};
  EXPECT_OUTPUT(ElementwiseBinaryDescriptor{{}, Mul, arithmetic}, inputs, row({2, 4, 127, -128}, Int8));
}

TEST(ReferenceQuantizedPooling, DividesAsTheFloatAverageDoes) {
  IntegerArithmetic arithmetic = signed_output(Int8, {1});
  arithmetic.input_zero_points = {10};
  arithmetic.output_zero_point = -3;
  PoolingDescriptor pooling{
      .operation = PoolingOperation::Average, .window = {{2, 1, 1, 2, 0}}, .quantized = arithmetic};
  const Tensor x = tensor(Int8, {1, 2, 1}, {14, 11});
  EXPECT_OUTPUT(pooling, {x}, tensor(Int8, {1, 3, 1}, {-3, 1, -1}));
  pooling.count_padding = true;
  EXPECT_OUTPUT(pooling, {x}, tensor(Int8, {1, 3, 1}, {-3, -1, -1}));
}

TEST(ReferenceQuantizedReduce, TakesTheZeroPointFromEveryTerm) {
  IntegerArithmetic arithmetic = signed_output(Int16, {2});
  arithmetic.input_zero_points = {1000};
  const Tensor x = row({1001, 1002, 1003, 1005}, Int16);
  EXPECT_OUTPUT(ReduceDescriptor{{}, ReduceOperation::Sum, 1, arithmetic}, {x}, row({22}, Int16));
  EXPECT_OUTPUT(ReduceDescriptor{{}, ReduceOperation::Mean, 1, arithmetic}, {x}, row({6}, Int16));
}

TEST(ReferenceQuantizedResize, RoundsItsWeightsToElevenOrTwentyBits) {
  // A third is 683 / 2^11, or 349,525 / 2^20.
  const auto third_of_the_way = [](DataType type, double multiplier) {
    const ResizeDescriptor resize{.axes = {{2, 3}},
                                  .interpolation = Interpolation::Linear,
                                  .coordinates = CoordinateMode::Asymmetric,
                                  .quantized = signed_output(type, {multiplier})};
    return reference_output(resize, {row({0, 1}, type)});
  };
  EXPECT_THAT(third_of_the_way(Int8, 301.4), holds(Numbers{0, 101}));
  EXPECT_THAT(third_of_the_way(Int16, 30001.4), holds(Numbers{0, 10000}));
}

TEST(ReferenceQuantizedResize, RoundsOnlyAfterBothAxes) {
  const ResizeDescriptor resize{
      .axes = {{1, 0.5}, {1, 0.5}}, .interpolation = Interpolation::Linear, .quantized = signed_output(Int8, {1})};
  EXPECT_OUTPUT(resize, {tensor(Int8, {2, 2}, {0, 1, 1, 1})}, tensor(Int8, {1, 1}, {1}));
}

TEST(ReferenceQuantizedSoftmax, SharesTheOutputsRangeByDistanceFromTheLargest) {
  // Each step halves the numerator: 4/8, 2/8, 1/8, 1/8, and then a certainty, which saturates.
  IntegerArithmetic arithmetic = signed_output(Int8, {std::numbers::ln2, 256});
  arithmetic.output_zero_point = -128;
  EXPECT_OUTPUT(SoftmaxDescriptor{.axis = 1, .quantized = arithmetic},
                {tensor(Int8, {2, 4}, {7, 6, 5, 5, -128, 127, -128, 0})},
                tensor(Int8, {2, 4}, {0, -64, -96, -96, -128, 127, -128, -128}));
}

TEST(Requantizer, RoundsA16BitLayersSumsOfAnySizeHalfToEven) {
  const IntegerArithmetic unbounded{.output_min = INT32_MIN, .output_max = INT32_MAX};
  const auto requantized = [&](int64_t sum, double multiplier) {
    return Requantizer(multiplier, DataType::Int16)(sum, unbounded);
  };
  // On both sides of the largest sum and the least multiplier whose product is taken in 64 bits.
  for (const int64_t sign : {1, -1}) {
    EXPECT_EQ(requantized(sign * 5, 0.5), sign * 2);
    EXPECT_EQ(requantized(sign * 7, 0.5), sign * 4);
    EXPECT_EQ(requantized(sign * INT32_MAX, 0.5), sign * (1 << 30));
    EXPECT_EQ(requantized(sign * ((int64_t{1} << 31) + 1), 0.5), sign * (1 << 30));
    EXPECT_EQ(requantized(sign * INT32_MAX, 0x1.fp-32), sign);
    EXPECT_EQ(requantized(sign * INT32_MAX, 0x1.fp-33), 0);
    EXPECT_EQ(requantized(sign * (int64_t{3} << 40), 0x1p-41), sign * 2);
  }
}

}  // namespace
}  // namespace tercel::operator_tests
