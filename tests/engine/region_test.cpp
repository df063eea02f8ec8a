// Regions, which the cpu backend runs as elementwise programs.

#include <cstring>
#include <random>

#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> list(BuiltModel& model, std::string WorkloadReport::*field) {
  std::vector<std::string> all;
  for (const WorkloadReport& workload : model.plan().workloads) {
    all.push_back(workload.*field);
  }
  return all;
}

::testing::AssertionResult has_the_bits_of_its_nodes(BuiltModel& model, int threads = 3) {
  Engine fused = model.engine({.threads = threads});
  Engine apart = model.engine(kWithoutRegions);
  for (const uint32_t seed : {1, 2}) {
    const TensorMap inputs = model.random_inputs(seed);
    const TensorMap expected = apart.run(inputs);
    for (const auto& [name, output] : fused.run(inputs)) {
      if (std::memcmp(output.data(), expected.at(name).data(), output.byte_size()) != 0) {
        return ::testing::AssertionFailure() << name << " differs";
      }
    }
  }
  return ::testing::AssertionSuccess();
}

TEST(RegionMutator, RunsBroadcastsComparisonsSelectsAndCastsInOnePassWithNoArena) {
  BuiltModel model({floats({5, 70, 33}), floats({5, 1, 33}), floats({1, 70, 1})}, [](Builder& b, const Values& x) {
    const Value sum = b.add(b.mul(x[0], x[1]), x[2]);
    const Value picked = b.select(b.compare(ComparisonOperation::Less, sum, x[1]), b.exp(sum), b.abs(x[0]));
    return Values{b.cast(b.mul(picked, b.scalar(DataType::Float32, 100.0F)), DataType::Int32)};
  });
  EXPECT_THAT(list(model, &WorkloadReport::method), ElementsAre("program of 8"));
  EXPECT_EQ(model.plan().arena_bytes, 0);
  EXPECT_TRUE(has_the_bits_of_its_nodes(model));
}

TEST(RegionMutator, WritesEachValueThatIsReadOutside) {
  const auto recipe = [](Builder& b, const Values& x) {
    const Value first = b.exp(x[0]);
    const Value second = b.neg(first);
    return Values{b.mul(second, first), first, b.softmax(second, 1)};
  };
  BuiltModel model({floats({300, 77})}, recipe, 3);
  EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Region", "Softmax"));
  EXPECT_TRUE(model.agrees_with_reference());
}

TEST(RegionMutator, EndsARegionAtANodeThatLeavesAndComesBack) {
  BuiltModel model({floats({30, 17})}, [](Builder& b, const Values& x) {
    const Value early = b.exp(b.abs(x[0]));
    return Values{b.neg(b.add(b.softmax(early, 1), early))};
  });
  EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Region", "Softmax", "Region"));
  EXPECT_TRUE(model.agrees_with_reference());
}

TEST(RegionMutator, LeavesOutWhatIsBroadcastSoThatItIsComputedOnce) {
  BuiltModel model({floats({300, 17}), floats({1, 17})},
                   [](Builder& b, const Values& x) { return Values{b.neg(b.mul(x[0], b.exp(x[1])))}; });
  EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Unary", "Region"));
}

TEST(RegionMutator, MakesAProgramALayersEpilogue) {
  for (const DataType type : {DataType::Float32, DataType::Int32}) {
    BuiltModel model({floats({2, 13, 11, 9}), floats({2, 1, 1, 70})}, [type](Builder& b, const Values& x) {
      const Value layer = conv(b, x[0], 70);
      return Values{b.cast(b.add(b.mul(b.exp(layer), x[1]), layer), type)};
    });
    EXPECT_THAT(list(model, &WorkloadReport::method), ElementsAre(::testing::StartsWith("pointwise + program")));
    EXPECT_EQ(model.plan().workloads[0].multiply_adds, 2 * 13 * 11 * 9 * 70);
    EXPECT_TRUE(has_the_bits_of_its_nodes(model));
  }
}

TEST(RegionMutator, KeepsDenormalsInALayersEpilogue) {
  BuiltModel model({floats({1, 4, 4, 4})}, [](Builder& b, const Values& x) {
    return Values{
        b.add(b.mul(b.abs(conv(b, x[0], 4)), b.scalar(DataType::Float32, 0.0F)), b.scalar(DataType::Float32, 1e-40F))};
  });
  EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Region"));
  EXPECT_THAT(values_of(model.engine().run(model.random_inputs(1)).at("y0")), ::testing::Each(1e-40F));
}

TEST(RegionMutator, ReducesOverAnyAxesWithNoTensorInBetween) {
  const std::vector<std::pair<Shape, AxisSet>> cases{
      {{40, 900}, 0b10},    {{3, 20'000}, 0b10},  {{70'000}, 0b1},      {{2, 300, 600}, 0b010},
      {{9, 200, 5}, 0b010}, {{6, 50, 40}, 0b101}, {{300, 1, 7}, 0b010}, {{4, 30, 20, 3}, 0b0110}};
  for (const auto& [shape, axes] : cases) {
    for (const size_t outputs : {1, 2}) {
      const auto recipe = [axes = axes, outputs](Builder& b, const Values& x) {
        const Value difference = b.sub(x[0], x[1]);
        const Value square = b.mul(difference, difference);
        Values results{b.apply(ReduceDescriptor{.operation = ReduceOperation::Mean, .axes = axes}, {square}), square};
        results.resize(outputs);
        return results;
      };
      BuiltModel model({floats(shape), floats(shape)}, recipe, outputs);
      EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Region")) << to_string(shape);
      EXPECT_TRUE(has_the_bits_of_its_nodes(model)) << to_string(shape);
    }
  }
}

TEST(RegionMutator, AddsAQuantizedResidualInItsConvolution) {
  const Quantization steps{.scales = {0.02F}, .zero_points = {3}};
  BuiltModel model({floats({1, 15, 15, 24})}, [&](Builder& b, const Values& x) {
    const auto rounded = [&](const Value& real) {
      return b.dequantize(b.quantize(real, DataType::Int8, steps), steps);
    };
    const Quantization symmetric{.scales = {0.01F}, .zero_points = {0}};
    const Value weights =
        b.dequantize(b.quantize(random_constant(b, {24, 1, 1, 24}), DataType::Int8, symmetric), symmetric);
    const Value input = rounded(x[0]);
    const Value layer = b.apply(ConvolutionDescriptor{.window = Window(2, {})}, {input, weights});
    return Values{b.quantize(b.add(input, rounded(layer)), DataType::Int8, steps)};
  });
  EXPECT_THAT(list(model, &WorkloadReport::op), ElementsAre("Quantize", "Region"));
  EXPECT_TRUE(has_the_bits_of_its_nodes(model));
}

/// Elementwise nodes on random picks of the values so far, some of which are views of wider tensors.
Values random_program(Builder& b, Values values, uint32_t seed) {
  std::mt19937 random(seed);
  const auto pick = [&] { return random() % 2 == 0 ? values.back() : values[random() % values.size()]; };
  for (size_t count = 2 + random() % 40; count > 0; --count) {
    const Value x = pick();
    const Value y = pick();
    const size_t axis = random() % x.rank();
    const Quantization along_axis{
        .scales = std::vector(x.shape()[axis], 0.03F), .zero_points = std::vector(x.shape()[axis], 1), .axis = axis};
    switch (random() % 8) {
      case 0:
        values.push_back(b.unary(UnaryOperation::Tanh, x));
        break;
      case 1:
        values.push_back(b.select(b.compare(ComparisonOperation::Less, x, y), pick(), y));
        break;
      case 2:
        values.push_back(b.cast(b.abs(b.cast(x, DataType::Float64)), DataType::Float32));
        break;
      case 3:
        values.push_back(b.dequantize(b.quantize(x, DataType::Int8, along_axis), along_axis));
        break;
      case 4:
        values.push_back(b.apply(ReduceDescriptor{.axes = AxisSet().set(axis)}, {x}));
        break;
      case 5:
        values.push_back(b.mul(b.unary(UnaryOperation::Tanh, x), y));
        break;
      default:
        values.push_back(b.sub(x, y));
    }
  }
  const Value last = values.back();
  const Value other = pick();
  return {b.concat({last, b.neg(b.exp(last))}, last.rank() - 1), b.neg(other)};
}

TEST(RegionMutator, GivesTheSeparateNodesBitsForRandomPrograms) {
  size_t regions = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Shape shape;
    for (size_t rank = 1 + random() % 4; shape.size() < rank;) {
      constexpr int64_t kExtents[] = {1, 2, 3, 7, 19, 64, 130, 1500};
      const int64_t extent = kExtents[random() % std::size(kExtents)];
      shape.push_back(element_count(shape) * extent < 60'000 ? extent : 1);
    }
    std::vector inputs(3, floats(shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      inputs[random() % 2].shape[axis] = random() % 2 == 0 ? 1 : shape[axis];
    }
    BuiltModel model(
        inputs, [seed](Builder& b, const Values& x) { return random_program(b, x, seed); }, 2);
    regions += std::ranges::count(list(model, &WorkloadReport::op), "Region");
    ASSERT_TRUE(has_the_bits_of_its_nodes(model, 1 + static_cast<int>(seed % 3))) << "seed " << seed;
  }
  EXPECT_GT(regions, 300);
}

}  // namespace
}  // namespace tercel::testing
