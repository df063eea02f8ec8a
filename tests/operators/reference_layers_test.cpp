// The reference backend against values from outside it: sliding windows, matrix products and sampling.

#include "operators/reference_checks.h"

namespace tercel::operator_tests {
namespace {

using testing::HasSubstr;

/// One row of one channel, as [1, width, 1].
Tensor strip(const std::vector<double>& values) {
  return floats({1, std::ssize(values), 1}, values);
}

TEST(ReferenceConvolution, MatchesTheStridedExampleOfOnnx) {
  const Inputs inputs{counting({1, 7, 5, 1}), floats({1, 3, 3, 1}, {1})};
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}}, inputs,
                floats({1, 4, 3, 1}, {12, 27, 24, 63, 108, 81, 123, 198, 141, 112, 177, 124}));
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = {{3, 2, 1, 1, 1}, {3, 2}}}, inputs,
                floats({1, 4, 2, 1}, {21, 33, 99, 117, 189, 207, 171, 183}));
}

TEST(ReferenceConvolution, DilatesWithoutFlippingTheKernel) {
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = {{2, 1, 2, 1, 0}}}, {strip({1, 2, 3, 4}), strip({10, 1})},
                strip({2, 13, 24}));
}

TEST(ReferenceConvolution, OrdersTapsAndChannelsRowMajorInThreeDimensions) {
  // The sum of i * i for i below 16, and of (16 + i) * i.
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = Window(3, {2})}, {counting({2, 2, 2, 2, 2}), counting({1, 2, 2, 2, 2})},
                floats({2, 1, 1, 1, 1}, {1240, 3160}));
}

TEST(ReferenceConvolution, KeepsGroupsApart) {
  const ConvolutionDescriptor grouped{.window = {{1}}, .groups = 2};
  EXPECT_OUTPUT(grouped, {counting({1, 1, 4}, 1), floats({2, 1, 2}, {10, 1})}, floats({1, 1, 2}, {12, 34}));
  EXPECT_OUTPUT(grouped, {floats({1, 1, 2}, {1, 10}), counting({4, 1, 1}, 1)}, floats({1, 1, 4}, {1, 2, 30, 40}));
}

TEST(ReferenceEpilogue, AddsTheResidualBeforeOrAfterTheActivation) {
  const ElementwiseUnaryDescriptor relu{.operation = UnaryOperation::Clamp, .beta = kInfinity};
  const Inputs inputs{floats({1, 1}, {2}), floats({1, 2}, {-3, 1}), row({1, 10}), floats({1, 2}, {7, -20})};
  EXPECT_OUTPUT(MatMulDescriptor{.epilogue = {relu, false}}, inputs, floats({1, 2}, {2, 0}));
  EXPECT_OUTPUT(MatMulDescriptor{.epilogue = {relu, true}}, inputs, floats({1, 2}, {7, -8}));
  EXPECT_OUTPUT(ConvolutionDescriptor{.window = {{1}}, .epilogue = {relu}},
                {strip({1, 2}), strip({-3}), std::nullopt, strip({5, 5})}, strip({2, 0}));
}

TEST(ReferenceTransposeConvolution, SpreadsEachInputOverTheKernel) {
  const Inputs inputs{strip({1, 2}), strip({1, 10, 100})};
  EXPECT_OUTPUT(TransposeConvolutionDescriptor{.window = {{3, 2}}}, inputs, strip({1, 10, 102, 20, 200}));
  EXPECT_OUTPUT(TransposeConvolutionDescriptor{.window = {{3, 1, 2}}}, inputs, strip({1, 2, 10, 20, 100, 200}));
  EXPECT_OUTPUT(TransposeConvolutionDescriptor{.window = {{3, 2, 1, 1, -1}}}, {inputs[0], inputs[1], row({0.5})},
                strip({10.5, 102.5, 20.5, 200.5, 0.5}));
}

TEST(ReferenceTransposeConvolution, DoublesAnImageWithOutputPadding) {
  const Tensor y = reference_output(TransposeConvolutionDescriptor{.window = Window(2, {3, 2, 1, 1, 0})},
                                    {floats({1, 28, 28, 1}, {1}), floats({1, 3, 3, 1}, {1})});
  const auto overlaps = [](int64_t i) { return i % 2 == 1 && i != 55 ? 2 : 1; };
  const auto expected = [&](int64_t i) { return overlaps(i / 56) * overlaps(i % 56); };
  EXPECT_EQ(difference(y, generate(DataType::Float32, {1, 56, 56, 1}, expected)), "");
}

TEST(ReferenceMatMul, TransposesAndBroadcasts) {
  const Tensor a = counting({2, 2}, 1);
  EXPECT_OUTPUT(MatMulDescriptor{}, {a, counting({2, 2}, 5)}, floats({2, 2}, {19, 22, 43, 50}));
  EXPECT_OUTPUT(MatMulDescriptor{.transpose_b = true}, {a, counting({2, 2}, 5)}, floats({2, 2}, {17, 23, 39, 53}));
  EXPECT_OUTPUT(MatMulDescriptor{}, {counting({2, 1, 1, 2}, 1), floats({1, 2, 2, 1}, {10, 1, 1, 10})},
                floats({2, 2, 1, 1}, {12, 21, 34, 43}));
}

TEST(ReferenceMatMul, TakesEmptyOperands) {
  EXPECT_OUTPUT(MatMulDescriptor{}, {counting({1, 0, 8}), counting({8, 4})}, counting({1, 0, 4}));
  EXPECT_OUTPUT(MatMulDescriptor{}, {counting({2, 0}), counting({0, 2}), row({5, 6})}, floats({2, 2}, {5, 6, 5, 6}));
}

TEST(ReferenceMatMul, SumsIntegersExactly) {
  EXPECT_OUTPUT(MatMulDescriptor{.transpose_b = true},
                {tensor(DataType::Int32, {1, 64}, {255}), tensor(DataType::Int32, {1, 64}, {-127})},
                tensor(DataType::Int32, {1, 1}, {-2'072'640}));
}

TEST(ReferencePooling, CountsPaddingButNotWhatOverhangsIt) {
  PoolingDescriptor average{.operation = PoolingOperation::Average, .window = {{7, 3, 1, 3, 3}}, .ceil_mode = true};
  EXPECT_OUTPUT(average, {floats({1, 9, 1}, {1})}, strip({1, 1, 1, 1}));
  average.count_padding = true;
  EXPECT_OUTPUT(average, {floats({1, 9, 1}, {1})}, strip({4.0 / 7, 1, 6.0 / 7, 3.0 / 6}));
}

TEST(ReferencePooling, DropsAWindowThatStartsInTheEndPadding) {
  EXPECT_OUTPUT(PoolingDescriptor{.window = Window(2, {4, 4, 1, 2, 2}), .ceil_mode = true}, {counting({1, 9, 9, 1})},
                floats({1, 3, 3, 1}, {10, 14, 17, 46, 50, 53, 73, 77, 80}));
}

TEST(ReferencePooling, NeverChoosesPaddingAndKeepsNan) {
  const Window window{{2, 1, 1, 2, 1}};
  EXPECT_OUTPUT(PoolingDescriptor{.window = window}, {strip({-kInfinity, -1, kNan, -2})},
                strip({std::numeric_limits<float>::lowest(), -kInfinity, -1, kNan, kNan, -2}));
  EXPECT_OUTPUT(PoolingDescriptor{.window = window}, {strip({-5}).cast(DataType::Int8)},
                strip({-128, -5, -5}).cast(DataType::Int8));
  EXPECT_OUTPUT(PoolingDescriptor{.operation = PoolingOperation::Average, .window = window}, {strip({4})},
                strip({0, 4, 4}));
}

TEST(ReferencePooling, ArgMaxCountsPixelsWithinEachImage) {
  EXPECT_OUTPUT(PoolingDescriptor{.operation = PoolingOperation::ArgMax, .window = Window(2, {2})},
                {floats({2, 2, 3, 1}, {1, 5, 2, 5, 0, 7})}, int64s({2, 1, 2, 1}, {1, 5, 1, 5}));
}

/// Resizes a vector by a float32 scale, as a model file gives it.
Tensor resized(const Tensor& x, float scale, ResizeDescriptor resize) {
  resize.axes = {{static_cast<int64_t>(static_cast<float>(x.shape()[0]) * scale), scale}};
  return reference_output(resize, {x});
}

TEST(ReferenceResize, AgreesWithTheReferenceImplementationOfOnnx) {
  using enum CoordinateMode;
  using enum Interpolation;
  const std::tuple<float, ResizeDescriptor, std::vector<double>> results[] = {
      {0.6F, {.interpolation = Linear, .coordinates = HalfPixel}, {1.333333, 4, 4.666667, 5.666666}},
      {0.6F, {.interpolation = Linear, .coordinates = HalfPixelSymmetric}, {1.5, 4.666667, 3.833333, 6}},
      {0.6F, {.interpolation = Linear, .coordinates = PytorchHalfPixel}, {1.333333, 4, 4.666667, 5.666666}},
      {0.6F, {.interpolation = Linear, .coordinates = AlignCorners}, {1, 4, 3, 7}},
      {0.6F, {.interpolation = Linear, .coordinates = Asymmetric}, {1, 3.333333, 6.333334, 5}},
      {0.8F, {.interpolation = Cubic}, {1.083984, 2.566895, 7.239746, 3.419922, 5.352539}},
      {0.8F,
       {.interpolation = Cubic, .exclude_outside = true, .cubic_coefficient = -0.5F},
       {1.067102, 2.588867, 7.071289, 3.351563, 5.275461}},
      {0.45F, {.interpolation = Linear, .antialias = true}, {1.886364, 5.303371, 5.252748}},
      {0.45F, {.interpolation = Cubic, .antialias = true}, {1.765535, 5.426449, 5.195226}},
      {0.45F, {.interpolation = Linear, .antialias = true, .exclude_outside = true}, {2.012987, 5.303371, 5.151163}}};
  for (const auto& [scale, resize, expected] : results) {
    EXPECT_EQ(difference(resized(row({1, 2, 4, 8, 3, 5, 7}), scale, resize), row(expected), kSixDigits), "");
  }
}

TEST(ReferenceResize, SamplesWithTheScaleAndNotTheRatioOfExtents) {
  const double positions[] = {0, 0.1, 0.5, 0.9, 1.3, 1.7, 2};
  const auto ramp = [&](int64_t i) { return 3 * positions[i / 7] + positions[i % 7]; };
  EXPECT_OUTPUT(ResizeDescriptor{.axes = {{7, 2.5}, {7, 2.5}}, .interpolation = Interpolation::Linear},
                {counting({3, 3})}, generate(DataType::Float32, {7, 7}, ramp), kSixDigits);
}

TEST(ReferenceResize, PicksThePixelsThatOnnxRuntimePicksAtInexactScales) {
  const ResizeDescriptor floor{.coordinates = CoordinateMode::Asymmetric, .rounding = NearestRounding::Floor};
  EXPECT_EQ(difference(resized(counting({9}), 1.0F / 3, floor), row({0, 3, 6})), "");
  EXPECT_EQ(difference(resized(counting({10}), 0.6F, floor), row({0, 1, 3, 5, 6, 8})), "");
  EXPECT_EQ(difference(resized(counting({10}), 0.6F, {}), row({0, 2, 4, 5, 7, 9})), "");
}

TEST(ReferenceResize, RoundsEachWayOnAnyType) {
  using enum NearestRounding;
  const std::pair<NearestRounding, std::vector<double>> results[] = {{HalfDown, {1, 1, 1, 2, 2, 2, 2, 2}},
                                                                     {HalfUp, {1, 1, 2, 2, 2, 2, 2, 2}},
                                                                     {Floor, {1, 1, 1, 1, 2, 2, 2, 2}},
                                                                     {Ceil, {1, 2, 2, 2, 2, 2, 2, 2}}};
  for (const auto& [rounding, expected] : results) {
    const ResizeDescriptor resize{.coordinates = CoordinateMode::Asymmetric, .rounding = rounding};
    EXPECT_EQ(difference(resized(row({1, 2}, DataType::UInt8), 4, resize), row(expected, DataType::UInt8)), "");
  }
}

TEST(ReferenceResize, PlacesASingleOutputByItsMode) {
  using enum CoordinateMode;
  const std::pair<CoordinateMode, double> results[] = {
      {HalfPixel, 1.5}, {PytorchHalfPixel, 0}, {AlignCorners, 0}, {TfHalfPixelForNearest, 2}, {TfCropAndResize, 1.5}};
  for (const auto& [mode, position] : results) {
    const ResizeDescriptor resize{.interpolation = Interpolation::Linear, .coordinates = mode};
    EXPECT_EQ(difference(resized(counting({4}), 0.25F, resize), row({position})), "");
  }
}

TEST(ReferenceResize, ExtrapolatesOutsideTheInputAsInTheExampleOfOnnx) {
  const ResizeDescriptor crop{.axes = {{3, 0.75, 0.4F, 1.2F}, {3, 0.75, 0.6F, 1.7F}},
                              .interpolation = Interpolation::Linear,
                              .coordinates = CoordinateMode::TfCropAndResize,
                              .extrapolation_value = 10};
  EXPECT_OUTPUT(crop, {counting({4, 4}, 1)}, floats({3, 3}, {7.6, 10, 10, 12.4, 10, 10, 10, 10, 10}), kSixDigits);
}

TEST(ReferenceGridSample, AgreesWithPyTorch) {
  using enum GridPadding;
  using enum Interpolation;
  const Inputs inputs{floats({1, 2, 3, 1}, {1, 2, 4, 8, 3, 5}),
                      floats({1, 1, 3, 2}, {-0.4, 0.2, 1.3, -0.9, -2.6, 1.7})};
  const std::tuple<Interpolation, GridPadding, std::vector<double>, std::vector<double>> results[] = {
      {Nearest, Zeros, {8, 0, 0}, {3, 4, 0}},
      {Nearest, Border, {8, 4, 8}, {3, 4, 8}},
      {Nearest, Reflection, {8, 4, 5}, {3, 4, 5}},
      {Linear, Zeros, {4.62, 0.12, 0}, {3.64, 2.835, 0}},
      {Linear, Border, {4.62, 4, 8}, {3.64, 4.05, 8}},
      {Linear, Reflection, {4.62, 4, 4.6}, {3.64, 3.45, 3.85}},
      {Cubic, Zeros, {6.076965, 0.0941715, 0}, {4.49128, 3.244726, -0.4401248}},
      {Cubic, Border, {4.612512, 3.895562, 8}, {3.432736, 4.259813, 8.776344}},
      {Cubic, Reflection, {4.612512, 3.89125, 4.633378}, {3.76048, 3.714945, 3.919966}}};
  for (const auto& [interpolation, padding, unaligned, aligned] : results) {
    EXPECT_OUTPUT(GridSampleDescriptor{{}, interpolation, padding, false}, inputs, floats({1, 1, 3, 1}, unaligned),
                  kSixDigits);
    EXPECT_OUTPUT(GridSampleDescriptor{{}, interpolation, padding, true}, inputs, floats({1, 1, 3, 1}, aligned),
                  kSixDigits);
  }
}

TEST(ReferenceGridSample, TakesAbsurdPositionsAsOutside) {
  const Inputs inputs{strip({1, 2}), strip({kNan, -kInfinity, 1e30})};
  EXPECT_OUTPUT(GridSampleDescriptor{}, inputs, strip({0, 0, 0}));
  EXPECT_OUTPUT(GridSampleDescriptor{.padding = GridPadding::Border}, inputs, strip({1, 1, 2}));
}

TEST(ReferenceRoiAlign, AgreesWithTorchvisionAndOnnx) {
  const Tensor squares = generate(DataType::Float32, {2, 4, 4, 1}, [](int64_t i) { return i * i; });
  const Inputs inputs{squares, floats({1, 4}, {1, 0, 11, 3}), int64_row({1})};
  const std::pair<RoiAlignDescriptor, std::vector<double>> results[] = {
      {{.width = 2, .spatial_scale = 0.5F, .half_pixel = false}, {436.1944, 163}},
      {{.width = 2, .sampling_ratio = 2, .spatial_scale = 0.5F, .half_pixel = false}, {436.125, 244.5}},
      {{.width = 2, .spatial_scale = 0.5F}, {346.3195, 274.5694}},
      {{.width = 2, .spatial_scale = 0.5F, .take_max = true}, {297, 361}}};
  for (const auto& [align, expected] : results) {
    EXPECT_OUTPUT(align, inputs, floats({1, 1, 2, 1}, expected), kSixDigits);
  }
}

TEST(ReferenceRoiAlign, RefusesAMissingImageOrAnEndlessBox) {
  const Tensor x = counting({2, 4, 4, 1});
  EXPECT_THAT(reference_error(RoiAlignDescriptor{}, {x, counting({1, 4}), int64_row({2})}),
              HasSubstr("image index 2, but the batch's extent is 2"));
  EXPECT_THAT(reference_error(RoiAlignDescriptor{}, {x, floats({1, 4}, {0, 0, 1e30, 1}), int64_row({0})}),
              HasSubstr("samples across a bin"));
}

TEST(ReferenceNonMaxSuppression, MatchesTheExamplesOfOnnx) {
  const Tensor corners =
      floats({1, 6, 4}, {1, 1, 0, 0, 0, 0.1, 1, 1.1, 0, 0.9, 1, -0.1, 0, 10, 1, 11, 1, 10.1, 0, 11.1, 1, 101, 0, 100});
  const Tensor centres = floats(
      {1, 6, 4}, {0.5, 0.5, 1, 1, 0.5, 0.6, 1, 1, 0.5, 0.4, 1, 1, 0.5, 10.5, 1, 1, 0.5, 10.6, 1, 1, 0.5, 100.5, 1, 1});
  const Tensor scores = floats({1, 1, 6}, {0.9, 0.75, 0.6, 0.95, 0.5, 0.3});
  const Tensor overlap = floats({}, {0.5});
  const Tensor kept = int64s({3, 3}, {0, 0, 3, 0, 0, 0, 0, 0, 5});
  EXPECT_OUTPUT(NonMaxSuppressionDescriptor{.max_per_class = 3}, {corners, scores, overlap}, kept);
  EXPECT_OUTPUT(NonMaxSuppressionDescriptor{.max_per_class = 3, .centre_boxes = true}, {centres, scores, overlap},
                kept);

  const auto above =
      reference_outputs(NonMaxSuppressionDescriptor{.max_per_class = 3}, {corners, scores, overlap, floats({}, {0.9})});
  EXPECT_EQ(difference(above[0], int64s({3, 3}, {0, 0, 3, 0, 0, 0, 0, 0, 0})), "");
  EXPECT_EQ(difference(above[1], int64s({}, {1})), "");
}

TEST(ReferenceNonMaxSuppression, KeepsTheFirstOfEqualBoxesInEachBatchAndClass) {
  EXPECT_OUTPUT(NonMaxSuppressionDescriptor{.max_per_class = 1},
                {floats({2, 3, 4}, {0, 0, 1, 1}), floats({2, 2, 3}, {1, 1, 1, 0, 2, 2}), floats({}, {0.5})},
                int64s({4, 3}, {0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1}));
}

}  // namespace
}  // namespace tercel::operator_tests
