// Chains of layers, which the cpu backend runs with depth-first tiling.

#include <random>

#include "backends/cpu/cpu_backend.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

/// With so small a cache, small images gain by it too.
SessionOptions with_small_cache(int threads) {
  const cpu::Target target{.kernels = cpu::select_kernels(), .threads = threads, .cache_bytes = 8192};
  return {.threads = threads, .custom_backends = {std::make_shared<cpu::CpuBackend>(target)}};
}

Value random_layer(Builder& b, const Value& x, std::mt19937& random) {
  const auto pick = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  const int64_t channels = x.shape().back();
  const bool is_depthwise = pick(0, 1) == 0;
  const int64_t kernel = is_depthwise ? pick(2, 5) : pick(1, 2);
  const WindowAxis height{kernel, pick(1, 2), pick(1, 2), pick(0, 3), pick(0, 3)};
  const ConvolutionDescriptor layer{.window = {height, {kernel, 1, 1, kernel / 2, kernel / 2}},
                                    .groups = is_depthwise ? channels : 1};
  const int64_t outputs = is_depthwise ? channels : pick(3, 11);
  return b.relu(b.apply(layer, {x, random_constant(b, {outputs, kernel, kernel, channels / layer.groups}, random())}));
}

TEST(ChainMutator, GivesTheSeparateLayersBitsOnAnyNumberOfThreads) {
  int chains = 0;
  for (uint32_t seed = 0; seed < 30; ++seed) {
    BuiltModel model({floats({1 + seed % 2, 90, 5 + seed * 7 % 50, 5})}, [seed](Builder& b, const Values& x) {
      std::mt19937 random(seed);
      return Values{random_layer(b, random_layer(b, random_layer(b, x[0], random), random), random)};
    });
    const TensorMap inputs = model.random_inputs(seed);
    const auto separate = values_of(model.engine({.disabled_mutators = {"ChainMutator"}}).run(inputs).at("y0"));
    for (const int threads : {1, 3}) {
      Engine engine = model.engine(with_small_cache(threads));
      chains += engine.plan().workloads.front().op == "Region" ? 1 : 0;
      EXPECT_TRUE(values_of(engine.run(inputs).at("y0")) == separate) << "seed " << seed << ", threads " << threads;
    }
  }
  EXPECT_GT(chains, 30);
}

TEST(ChainMutator, FeedsAPlanarLayerFromALineBuffer) {
  BuiltModel model({floats({2, 60, 90, 1})}, [](Builder& b, const Values& x) {
    return Values{
        conv(b, b.relu(conv(b, b.relu(conv(b, x[0], 2, {.kernel = 5})), 2, {.kernel = 3})), 1, {.kernel = 3})};
  });
  const TensorMap inputs = model.random_inputs(1);
  const auto separate = values_of(model.engine({.disabled_mutators = {"ChainMutator"}}).run(inputs).at("y0"));
  Engine engine = model.engine(with_small_cache(1));
  EXPECT_THAT(engine.plan().workloads.front().method, ::testing::HasSubstr("planar, planar"));
  EXPECT_TRUE(values_of(engine.run(inputs).at("y0")) == separate);
  EXPECT_TRUE(model.agrees_with_reference(with_small_cache(3)));
}

TEST(ChainMutator, GivesQuantizedLayersTheirSeparateBytes) {
  const Quantization steps{.scales = {0.05F}, .zero_points = {-7}};
  const Quantization symmetric{.scales = {0.01F}, .zero_points = {0}};
  for (const int64_t stride : {1, 2}) {
    BuiltModel model({floats({2, 60, 41, 8})}, [&](Builder& b, const Values& x) {
      const auto rounded = [&](const Value& real, const Quantization& quantization) {
        return b.dequantize(b.apply(QuantizeDescriptor{.quantization = quantization}, {real}), quantization);
      };
      const auto layer = [&](const Value& input, const WindowAxis& axis, int64_t groups, int64_t outputs) {
        const Value weights = random_constant(b, {outputs, axis.kernel, axis.kernel, input.shape().back() / groups});
        const ConvolutionDescriptor convolution{.window = {axis, axis}, .groups = groups};
        return rounded(b.apply(convolution, {input, rounded(weights, symmetric)}), steps);
      };
      return Values{layer(layer(layer(rounded(x[0], steps), {}, 1, 40), {3, stride, 1, 1, 1}, 40, 40), {}, 1, 8)};
    });
    const TensorMap inputs = model.random_inputs(1);
    const auto separate = values_of(model.engine({.disabled_mutators = {"ChainMutator"}}).run(inputs).at("y0"));
    Engine engine = model.engine(with_small_cache(2));
    EXPECT_THAT(engine.plan().workloads.front().method, ::testing::HasSubstr("pointwise, depthwise"));
    EXPECT_TRUE(values_of(engine.run(inputs).at("y0")) == separate) << "stride " << stride;
  }
}

TEST(ChainMutator, GivesNoMemoryToTheWideTensorsOfAnInvertedResidual) {
  BuiltModel model({floats({2, 40, 50, 4})}, [](Builder& b, const Values& x) {
    const Value wide = b.relu(conv(b, b.relu(conv(b, x[0], 24)), 24, {.kernel = 3, .groups = 24}));
    return Values{b.add(conv(b, wide, 4), x[0])};
  });
  const PlanReport plan = model.plan(with_small_cache(1));
  ASSERT_EQ(plan.workloads.size(), 1);
  EXPECT_EQ(plan.workloads[0].multiply_adds, 2 * 40 * 50 * 24 * (4 + 9 + 4));
  EXPECT_LT(plan.arena_bytes, floats({2, 40, 50, 24}).bytes() / 8);
  EXPECT_TRUE(model.agrees_with_reference(with_small_cache(2)));
}

TEST(ChainMutator, FoldsEachImagesChannelScalesIntoTheNextLayer) {
  for (const size_t image : {0, 1}) {
    std::vector inputs{floats({2, 1, 1, 9}), floats({2, 1, 1, 9})};
    inputs[image] = floats({2, 20, 30, 9});
    BuiltModel model(inputs, [](Builder& b, const Values& x) { return Values{conv(b, b.mul(x[0], x[1]), 5)}; });
    EXPECT_THAT(model.operations(with_small_cache(1)), ::testing::ElementsAre("Region"));
    EXPECT_TRUE(model.agrees_with_reference(with_small_cache(1)));
  }
}

TEST(ChainMutator, KeepsAValueThatIsReadElsewhere) {
  const auto recipe = [](Builder& b, const Values& x) {
    const Value middle = conv(b, x[0], 8);
    return Values{conv(b, middle, 8, {.kernel = 3, .groups = 8}), middle};
  };
  BuiltModel model({floats({1, 40, 50, 4})}, recipe, 2);
  EXPECT_THAT(model.operations(with_small_cache(1)), ::testing::ElementsAre("Conv", "Conv"));
}

TEST(Profile, TimesEveryWorkloadOfTheRun) {
  BuiltModel model({floats({1, 9, 9, 4})}, [](Builder& b, const Values& x) { return Values{b.neg(conv(b, x[0], 8))}; });
  const PlanReport profile = model.engine(kWithoutRegions).profile(model.random_inputs(1));
  ASSERT_EQ(profile.workloads.size(), 2);
  EXPECT_EQ(profile.workloads[0].multiply_adds, 81 * 4 * 8);
  EXPECT_EQ(profile.workloads[1].bytes, 2 * 81 * 8 * sizeof(float));
  EXPECT_THAT(profile.workloads, ::testing::Each(::testing::Field(&WorkloadReport::seconds, ::testing::Gt(0))));
}

}  // namespace
}  // namespace tercel::testing
