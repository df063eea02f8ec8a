#include "backends/reference/reference_backend.h"
#include "core/limits.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class BuilderTest : public ::testing::Test {
 public:
  ConstantStore constants{reference::evaluate};
  Builder b{constants, [](const Subgraph&) -> BreakValue { throw std::logic_error("an unexpected graph break"); }};
};

TEST_F(BuilderTest, FoldsShapeArithmeticAway) {
  const Value x = b.input(floats({2, 3, 4}));
  const Value batch = b.gather(b.integers(x.shape()), b.integers(Shape{0}), 0);
  const Value shape = b.concat({batch, b.integers(Shape{-1})}, 0);
  const Value flat = b.reshape(x, Shape(b.resolve_integers(shape)));
  EXPECT_THAT(flat.shape(), ElementsAre(2, 12));
  EXPECT_EQ(b.finish({&flat, 1}).graph.nodes().size(), 1U);
}

TEST_F(BuilderTest, ComputesALargeConstantOnlyWhenItIsRead) {
  int decodes = 0;
  const Value weights = b.constant(decoded_constant(floats({100}), [&](std::byte*) { ++decodes; }));
  const Value shifted = b.add(weights, b.scalar_like(weights, 2));
  EXPECT_TRUE(shifted.is_constant());
  EXPECT_EQ(decodes, 0);
  EXPECT_EQ(b.resolve_floats(shifted), std::vector<double>(100, 2));
  EXPECT_EQ(decodes, 1);
}

TEST_F(BuilderTest, LeavesToTheBackendsAFoldThatConjuresAHugeTensor) {
  EXPECT_TRUE(b.full(DataType::Float32, {kMaxGeneratedElements}, 1).is_constant());
  EXPECT_FALSE(b.full(DataType::Float32, {kMaxGeneratedElements + 1}, 1).is_constant());
}

TEST_F(BuilderTest, FoldsHugeWeightsUpToTheLimit) {
  const auto spread_scales = [&](int64_t blocks) {
    return b.broadcast(b.constant(decoded_constant(floats({blocks, 1}), [](std::byte*) {})), {blocks, 128});
  };
  EXPECT_TRUE(spread_scales(kMaxFoldedElements / 128).is_constant());
  EXPECT_FALSE(spread_scales(kMaxFoldedElements / 128 + 1).is_constant());
}

TEST_F(BuilderTest, LeavesToTheBackendsAFoldOfTooManyMultiplyAdds) {
  const auto square_of = [&](int64_t order) {
    const Value matrix = b.full(DataType::Float32, {order, order}, 1);
    return b.matmul(matrix, matrix);
  };
  EXPECT_TRUE(square_of(1024).is_constant());
  EXPECT_FALSE(square_of(2048).is_constant());
}

TEST_F(BuilderTest, RefusesToMakeTensorsWithoutEnd) {
  const ConstantPtr one = decoded_constant(floats({1}), [](std::byte*) {});
  const auto make_too_many = [&] {
    for (size_t count = 0; count <= kMaxPlannedValues; ++count) {
      b.constant(one);
    }
  };
  EXPECT_TRUE(fails_with(make_too_many, ErrorKind::Unsupported, {"2097152 tensors", "limit"}));
}

TEST_F(BuilderTest, GivesTheSameFoldsOfAConstantTheSameName) {
  const Value weights = random_constant(b, {100});
  const Values results{b.mul(weights, b.scalar_like(weights, 2)), b.mul(weights, b.scalar_like(weights, 2)),
                       b.mul(weights, b.scalar_like(weights, 3))};
  const Graph graph = b.finish(results).graph;
  EXPECT_EQ(graph.constant(graph.outputs()[0]), graph.constant(graph.outputs()[1]));
  EXPECT_NE(graph.constant(graph.outputs()[0]), graph.constant(graph.outputs()[2]));
}

TEST_F(BuilderTest, FoldsALongChainOfDiamondsWithoutRecursingOverIt) {
  Value x = b.full(DataType::Float32, {100}, 1);
  for (int step = 0; step < 3000; ++step) {
    x = b.max(b.abs(x), b.neg(x));
  }
  EXPECT_EQ(b.resolve_floats(x), std::vector<double>(100, 1));
}

TEST_F(BuilderTest, TilesAsNumPyDoes) {
  const Value x = b.reshape(b.iota(4), {2, 1, 2});
  EXPECT_THAT(b.resolve_integers(b.tile(x, Shape{2, 1, 1})), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
  EXPECT_THAT(b.resolve_integers(b.tile(x, Shape{1, 2, 1})), ElementsAre(0, 1, 0, 1, 2, 3, 2, 3));
  EXPECT_THAT(b.tile(x, Shape{2, 0, 3}).shape(), ElementsAre(4, 0, 6));
}

TEST_F(BuilderTest, CropsWithANegativePad) {
  EXPECT_THAT(b.resolve_integers(b.pad(b.iota(4), {.before = {-2}, .after = {1}})), ElementsAre(2, 3, 0));
}

TEST_F(BuilderTest, AddsNoNodeForAnEmptyResult) {
  const Value product = b.matmul(b.input(floats({1, 0, 8})), b.input(floats({8, 4})));
  EXPECT_THAT(product.shape(), ElementsAre(1, 0, 4));
  EXPECT_THAT(b.finish({&product, 1}).graph.nodes(), IsEmpty());
}

TEST_F(BuilderTest, NamesTheInnermostNodeInAnErrorOnce) {
  const auto add_misfits = [&] { b.add(b.input(floats({2})), b.input(floats({3}))); };
  try {
    b.within({"outer", "If"}, [&] { b.within({"sum\n", "Add"}, add_misfits); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), ::testing::StartsWith("node 'sum\\x0a' (Add): the shapes [2] and [3]"));
  }
}

}  // namespace
}  // namespace tercel::testing
