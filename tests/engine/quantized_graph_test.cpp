#include <cmath>
#include <random>

#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Function = std::function<Value(Builder&, const Value&)>;

const TensorInfo kFloatImage = floats({1, 5, 6, 8});
constexpr float kStep = 1.0F / 32;

/// What a quantizer puts on each tensor of a model.
Value rounded(Builder& b, const Value& x, float scale = kStep, int32_t zero_point = 3, DataType type = DataType::Int8) {
  const Quantization quantization{{scale}, {zero_point}};
  return b.dequantize(b.quantize(x, type, quantization), quantization);
}

/// With a scale for each output channel.
Value quantized_conv(Builder& b, const Value& x, int64_t channels, const ConvOptions& options = {}) {
  Quantization scales;
  for (int64_t channel = 0; channel < channels; ++channel) {
    scales.scales.push_back(1.0F / static_cast<float>(200 + 7 * channel));
    scales.zero_points.push_back(0);
  }
  const Shape shape{channels, options.kernel, options.kernel, x.extent(3) / options.groups};
  const Value weights = b.quantize(random_constant(b, shape, options.seed, 0.3F), DataType::Int8, scales);
  const int64_t pad = options.padded ? options.kernel / 2 : 0;
  const WindowAxis axis{.kernel = options.kernel, .pad_before = pad, .pad_after = pad};
  return b.apply(ConvolutionDescriptor{.window = {axis, axis}, .groups = options.groups},
                 {x, b.dequantize(weights, scales), random_constant(b, {channels}, options.seed)});
}

/// The operations between the first Quantize and the last Dequantize, once the model has been seen to give the bits of
/// the unoptimised reference, and to be within `steps` of its simulation in float.
std::vector<std::string> integer_operations(const Function& function, float steps = 1) {
  BuiltModel model({kFloatImage},
                   [&](Builder& b, const Values& x) { return Values{rounded(b, function(b, rounded(b, x[0])))}; });
  EXPECT_TRUE(model.agrees_with_reference(kQuiet, 0));
  const TensorMap inputs = model.random_inputs(1);
  const std::vector<float> simulated =
      values_of(model.engine({.disabled_mutators = {"IntegerArithmeticMutator"}}).run(inputs).at("y0"));
  EXPECT_THAT(values_of(model.engine(kQuiet).run(inputs).at("y0")),
              ::testing::Pointwise(::testing::FloatNear(steps * kStep), simulated));
  const std::vector<std::string> operations = model.operations(kQuiet);
  return {operations.begin() + 1, operations.end() - 1};
}

TEST(IntegerArithmeticMutator, FoldsBiasAndClampIntoAnIntegerConvolution) {
  EXPECT_THAT(integer_operations(
                  [](Builder& b, const Value& x) { return b.clamp(quantized_conv(b, x, 5, {.kernel = 3}), 0, 1); }),
              ElementsAre("Conv"));
}

TEST(IntegerArithmeticMutator, MakesOneTableOfAnyFunctionOfOneTensor) {
  const auto gated = [](Builder& b, const Value& x) {
    return b.mul(b.unary(UnaryOperation::Tanh, b.add(x, b.scalar_like(x, 0.3))), b.abs(x));
  };
  EXPECT_THAT(integer_operations(gated, 0), ElementsAre("Lookup"));
}

TEST(IntegerArithmeticMutator, MovesIntegersThroughOperationsThatOnlyPickValues) {
  const auto moved = [](Builder& b, const Value& x) {
    const Value pooled = b.apply(PoolingDescriptor{.window = Window(2, {.kernel = 2})}, {x});
    return b.channels_last(b.pad(b.channels_first(pooled), {.before = {0, 0, 1, 0}, .after = {0, 0, 0, 2}}));
  };
  EXPECT_THAT(integer_operations(moved, 0), ElementsAre("Pool", "Pad"));
}

TEST(IntegerArithmeticMutator, ClampsAPoolingWindowOfNothingButPadding) {
  const auto pooled = [](Builder& b, const Value& x) {
    return b.relu(b.apply(PoolingDescriptor{.window = Window(2, {.pad_before = 1})}, {x}));
  };
  EXPECT_THAT(integer_operations(pooled, 0), Not(Contains("Dequantize")));
}

TEST(IntegerArithmeticMutator, RescalesAPartOfAConcatenationThatHasAnotherScale) {
  BuiltModel model({{DataType::Int8, {1, 1}}, {DataType::Int8, {1, 1}}}, [](Builder& b, const Values& x) {
    const Quantization output{{0.05F}, {-1}};
    const Value joined = b.concat({b.dequantize(x[0], {{1.0F / 255}, {-128}}), b.dequantize(x[1], output)}, 1);
    return Values{b.quantize(joined, DataType::Int8, output)};
  });
  const Tensor most = tensor_of<int8_t>({1, 1}, {127});
  EXPECT_THAT(values_of<int8_t>(model.engine().run({{"x0", most}, {"x1", most}}).at("y0")), ElementsAre(19, 127));
  EXPECT_THAT(model.operations(), ElementsAre("Lookup", "Copy"));
}

TEST(PixelFoldingMutator, ChangesNoByteOfLayersWithFewChannels) {
  int folded = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](int64_t least, int64_t most) {
      return least + static_cast<int64_t>(random() % (most - least + 1));
    };
    const int64_t groups = pick(0, 2) == 0 ? pick(2, 8) : 1;
    const WindowAxis width{pick(1, 5), pick(1, 3), 1, pick(0, 2), pick(0, 2)};
    const ConvolutionDescriptor layer{.window = {{pick(1, 3), 1, 1, 1, 0}, width}, .groups = groups};
    const Shape weights{groups * pick(1, 3), layer.window[0].kernel, width.kernel, pick(1, 3)};
    Quantization steps{.scales = {0.01F}, .zero_points = {static_cast<int32_t>(pick(-3, 3))}};
    while (seed % 2 == 0 && std::ssize(steps.scales) < weights[0]) {
      steps.scales.push_back(steps.scales.back() * 1.1F);
      steps.zero_points.push_back(steps.zero_points.back());
    }
    BuiltModel model({floats({pick(1, 2), 5, pick(5, 30), groups * weights[3]})}, [&](Builder& b, const Values& x) {
      const Value stored = b.dequantize(b.quantize(random_constant(b, weights), DataType::Int8, steps), steps);
      return Values{rounded(b, b.apply(layer, {rounded(b, x[0]), stored, random_constant(b, {weights[0]})}))};
    });
    folded += changes_of(model.plan(), "PixelFoldingMutator").empty() ? 0 : 1;
    ASSERT_TRUE(model.agrees_with_reference(kQuiet, 0)) << "seed " << seed;
  }
  EXPECT_GT(folded, 75);
}

TEST(IntegerArithmeticMutator, LeavesWhatHasNoIntegerFormInFloatAndSaysSo) {
  BuiltModel model({kFloatImage}, [](Builder& b, const Values& x) {
    return Values{rounded(b, b.apply(NormalizeDescriptor{.axes = 0b1000}, {rounded(b, x[0])}))};
  });
  const PlanReport plan = model.plan();
  EXPECT_THAT(model.operations(), ElementsAre("Quantize", "Dequantize", "Normalize", "Quantize", "Dequantize"));
  EXPECT_THAT(plan.workloads.at(1).note, HasSubstr("runs in float"));
  EXPECT_THAT(changes_of(plan, "IntegerArithmeticMutator"), Contains(HasSubstr("left in float")));
}

TEST(IntegerArithmeticMutator, StillSeesIntegersThatWereDequantizedBeforeAGraphBreak) {
  BuiltModel model({floats({1, 4}), {DataType::Int64, {}}}, [](Builder& b, const Values& x) {
    const Value a = rounded(b, x[0]);
    const Value weights = rounded(b, random_constant(b, {4, 2}));
    const int64_t rows = b.resolve_integer(x[1]);
    return Values{b.quantize(b.reshape(b.matmul(a, weights), {rows, -1}), DataType::Int8, {{kStep * kStep}, {0}})};
  });
  // In steps, the first input is 1 and the others 0, so the answer is the weights' first row.
  const TensorMap outputs = model.engine(kQuiet).run(
      {{"x0", tensor_of<float>({1, 4}, {kStep, 0, 0, 0})}, {"x1", tensor_of<int64_t>({}, {2})}});
  const std::vector<float> weights = values_of(random_tensor({4, 2}, 1));
  EXPECT_THAT(values_of<int8_t>(outputs.at("y0")),
              ElementsAre(std::lrint(weights[0] / kStep), std::lrint(weights[1] / kStep)));
  EXPECT_THAT(model.operations(kQuiet), ElementsAre("Quantize"));  // Its integers cross the break, and no floats.
}

/// 100 times each of 4 weights, plus a bias, at an output scale of 1.
int8_t biased_product(int8_t weight, float weight_scale, int32_t bias, float bias_scale) {
  BuiltModel model({{DataType::Int8, {1, 4}}}, [&](Builder& b, const Values& x) {
    const Value weights = b.dequantize(b.full(DataType::Int8, {4, 1}, weight), {{weight_scale}, {0}});
    const Value sum = b.add(b.matmul(b.dequantize(x[0], {{1}, {0}}), weights),
                            b.dequantize(b.full(DataType::Int32, {1}, bias), {{bias_scale}, {0}}));
    return Values{b.quantize(sum, DataType::Int8, {{1}, {0}})};
  });
  return model.engine(kQuiet)
      .run({{"x0", tensor_of<int8_t>({1, 4}, {100, 100, 100, 100})}})
      .at("y0")
      .values<int8_t>()[0];
}

TEST(IntegerArithmeticMutator, RescalesABiasAndNeverLetsItWrapTheSum) {
  EXPECT_EQ(biased_product(1, 0.125F, 10, 2), 70);
  EXPECT_EQ(biased_product(0, 0x1p-25F, INT32_MAX, 0x1p-25F), 64);
  EXPECT_EQ(biased_product(127, 0x1p-25F, INT32_MAX, 0x1p-25F), 64);
  EXPECT_EQ(biased_product(1, 1e-30F, -90, 1), -90);
}

TEST(NodeFusionMutator, FusesQuantizedPaddingTablesAndClamps) {
  const auto block = [](Builder& b, const Value& x) {
    const Value padded = rounded(b, b.pad(x, {.before = {0, 1, 1, 0}, .after = {0, 1, 1, 0}}));
    return b.relu(rounded(b, quantized_conv(b, padded, 4, {.kernel = 3, .padded = false})));
  };
  EXPECT_THAT(integer_operations(block), ElementsAre("Conv"));
  EXPECT_THAT(integer_operations([](Builder& b, const Value& x) { return b.exp(rounded(b, b.abs(x), 0.1F)); }, 0),
              ElementsAre("Lookup"));
}

TEST(NodeFusionMutator, KeepsAQuantizedReluOrPadWhoseScaleOrValueDiffers) {
  EXPECT_THAT(integer_operations([](Builder& b, const Value& x) {
                return b.relu(rounded(b, quantized_conv(b, x, 4), kStep * 0.75F));
              }),
              ElementsAre("Conv", "Lookup"));
  const auto padded_with_one = [](Builder& b, const Value& x) {
    return quantized_conv(b, rounded(b, b.pad(x, {.before = {0, 1, 0, 0}, .after = {0, 0, 0, 0}}, b.scalar_like(x, 1))),
                          4);
  };
  EXPECT_THAT(integer_operations(padded_with_one), ElementsAre("Pad", "Conv"));
}

TEST(QuantizedGraphs, ShareMemoryAsFloatOnesDo) {
  const auto block = [](Builder& b, const Value& x) {
    const Value sum = rounded(b, b.add(rounded(b, quantized_conv(b, x, 8), 0.02F), x), 0.04F);
    const Values halves = b.split(sum, 3, {4, 4});
    return b.concat({quantized_conv(b, rounded(b, halves[0], 0.04F), 3), rounded(b, halves[1], 0.04F)}, 3);
  };
  EXPECT_THAT(integer_operations(block, 3), ElementsAre("Conv", "Binary", "Conv", "Lookup"));
  BuiltModel model({kFloatImage},
                   [&](Builder& b, const Values& x) { return Values{rounded(b, block(b, rounded(b, x[0])))}; });
  EXPECT_THAT(changes_of(model.plan(kWithoutRegions), "InPlaceOperationMutator"), Not(::testing::IsEmpty()));
}

Values random_quantized_graph(Builder& b, const Value& input, uint32_t seed) {
  std::mt19937 random(seed);
  const DataType type = std::array{DataType::Int8, DataType::UInt8, DataType::Int8, DataType::Int16}[seed % 4];
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % static_cast<uint64_t>(limit)); };
  const auto round = [&](const Value& x) {
    const bool usual = below(3) != 0;  // Equal scales are what lets memory be shared and tables vanish.
    return rounded(b, x, (usual ? kStep : kStep * 1.37F) / (type == DataType::Int16 ? 64 : 1),
                   type == DataType::UInt8 ? 120
                   : usual                 ? 0
                                           : -9,
                   type);
  };
  Values values{round(input)};
  const auto pick = [&] { return below(2) == 0 ? values.back() : values[below(std::ssize(values))]; };
  for (int step = 0; step < 12; ++step) {
    const Value x = pick();
    const Value other = pick();
    const Value y = other.shape() == x.shape() ? other : x;
    const int64_t channels = x.extent(3);
    const std::vector<std::function<Value()>> steps{
        [&] { return quantized_conv(b, x, 1 + below(12), {.kernel = 1 + 2 * below(2)}); },
        [&] { return b.relu(quantized_conv(b, x, channels, {.kernel = 3, .groups = channels})); },
        [&] {
          return b.binary(std::array{BinaryOperation::Add, BinaryOperation::Sub, BinaryOperation::Mul}[below(3)], x, y);
        },
        [&] { return b.mul(x, round(b.reduce(ReduceOperation::Mean, y, 0b0110, true))); },
        [&] { return below(2) == 0 ? b.relu(x) : b.unary(UnaryOperation::Silu, x); },
        [&] {
          return channels < 40 ? b.concat({x, other}, 3) : x;
        },
        [&] { return b.slice(x, 3, channels / 3, channels - channels / 3); },
        [&] { return b.channels_last(round(b.softmax(round(b.channels_first(x)), 1 + below(3)))); },
        [&] {
          return quantized_conv(b, round(b.pad(x, {.before = {0, 1, 0, 0}, .after = {0, 1, 2, 0}})), 6,
                                {.kernel = 3, .padded = false});
        },
    };
    values.push_back(round(steps[below(std::ssize(steps))]()));
  }
  return {values.back(), pick()};
}

TEST(QuantizedGraphs, GiveTheBitsOfTheUnoptimisedReference) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    BuiltModel model(
        {floats({1 + seed % 2, 4, 3, 5})},
        [seed](Builder& b, const Values& x) { return random_quantized_graph(b, x[0], seed); }, 2);
    ASSERT_TRUE(model.agrees_with_reference({.strict = true, .threads = 1 + static_cast<int>(seed % 3)}, 0))
        << "seed " << seed;
  }
}

TEST(FloatIo, ConvertsQuantizedInputsAndOutputsOnRequest) {
  BuiltModel model({{DataType::UInt8, {3}}}, [](Builder&, const Values& x) { return x; });
  model.description().inputs[0].quantization = {{0.5F}, {10}};
  model.description().outputs[0].quantization = {{2}, {10}};
  const TensorMap reals{{"x0", tensor_of<float>({3}, {1, -0.75F, -100})}};
  EXPECT_THAT(values_of(model.engine({.float_io = true}).run(reals).at("y0")), ElementsAre(4, -4, -20));
  EXPECT_TRUE(fails_with([&] { model.engine().run(reals); }, ErrorKind::InvalidArgument, {"uint8"}));
}

Values float_network(Builder& b, const Values& x) {
  const Value y = b.unary(UnaryOperation::HardSwish, conv_nchw(b, x[0], 64, {.kernel = 3}));
  return {b.reduce(ReduceOperation::Mean, b.relu(b.add(conv_nchw(b, y, 64), y)), 0b1100, false)};
}

TEST(SyntheticDataTypeMutator, RunsAFloatModelOnIntegersAndSaysThatItIsMeaningless) {
  BuiltModel model({floats({1, 8, 16, 16})}, float_network);
  for (const DataType type : {DataType::Int8, DataType::UInt8}) {
    std::vector<std::string> messages;
    const SessionOptions options{.strict = true, .synthetic_type = type, .log = [&](std::string_view message) {
                                   messages.emplace_back(message);
                                 }};
    EXPECT_THAT(model.operations(options),
                ElementsAre("Quantize", "Transpose", "Conv", "Lookup", "Conv", "Binary", "Reduce", "Dequantize"));
    EXPECT_THAT(messages, ElementsAre(HasSubstr("meaningless")));
    EXPECT_THAT(model.engine(options).run(model.random_inputs(1)).at("y0").shape(), ElementsAre(1, 64));
  }
}

TEST(SyntheticDataTypeMutator, StoresHalvesOnRequestAndOtherwiseDoesNothing) {
  BuiltModel model({floats({1, 8, 16, 16})}, float_network);
  const SessionOptions halves{.synthetic_type = DataType::Float16, .log = kQuiet.log};
  EXPECT_THAT(model.operations(halves), Contains("Cast"));
  EXPECT_TRUE(model.agrees_with_reference(halves, 1e-2F));
  EXPECT_THAT(model.operations(), Each(AllOf(Not("Cast"), Not("Quantize"))));
  EXPECT_TRUE(fails_with([&] { model.plan({.synthetic_type = DataType::Int64}); }, ErrorKind::InvalidArgument,
                         {"int64", "int8"}));
}

}  // namespace
}  // namespace tercel::testing
