#include "runtime/planning/plan_tree.h"

#include "engine/allocation_counter.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;

Guard guard_of(int value) {
  return {.value = {.bytes = {static_cast<std::byte>(value)}}};
}

/// Takes the edges with these values, and fills each miss with a plan that ends in a break. Returns the misses.
int misses_along(PlanTree& tree, const std::vector<int>& values) {
  PlanTree::Cursor cursor(tree, {});
  int misses = 0;
  for (size_t step = 0; step <= values.size(); ++step) {
    if (!cursor.plan()) {
      cursor.set_plan(std::make_shared<Plan>(Plan{.graph_break = GraphBreak{}}));
      ++misses;
    }
    if (step != values.size()) {
      cursor.advance(guard_of(values[step]));
    }
  }
  return misses;
}

TEST(PlanTree, SharesThePlansBeforeTheFirstValueThatDiffers) {
  PlanTree tree(32);
  EXPECT_EQ(misses_along(tree, {1, 2, 3}), 4);
  EXPECT_EQ(misses_along(tree, {1, 5, 3}), 2);
  EXPECT_EQ(misses_along(tree, {1, 2, 3}), 0);
  EXPECT_EQ(tree.node_count(), 6U);
}

TEST(PlanTree, KeepsOnlyTheNodesThatLeadToAPlanOrToARun) {
  PlanTree tree(4);
  for (int value = 0; value < 100; ++value) {
    misses_along(tree, {value, 0});
  }
  EXPECT_EQ(tree.node_count(), 5U);  // Four plans, and the node before the oldest of them.
  {
    PlanTree::Cursor cursor(tree, {});
    cursor.advance(guard_of(7));
    tree.forget_plans();
    EXPECT_EQ(tree.node_count(), 2U);
    EXPECT_THAT(cursor.values_since(cursor.start()), ElementsAre(::testing::Pointee(guard_of(7).value)));
  }
  EXPECT_EQ(tree.node_count(), 0U);
}

/// Each subgraph adds a weight of its own to x0, and ends at a break for x1, which it adds too.
BuiltModel chain_of_breaks(int count) {
  return {{floats({1}), floats({1})}, [count](Builder& b, Values x) {
            for (int index = 0; index < count; ++index) {
              x[0] = b.add(x[0], b.scalar_like(x[0], index));
              x[0] = b.add(x[0], b.scalar_like(x[0], b.resolve_float(b.abs(x[1]))));
            }
            return Values{x[0]};
          }};
}

TensorMap chain_inputs(float step) {
  return {{"x0", tensor_of<float>({1}, {0})}, {"x1", tensor_of<float>({1}, {step})}};
}

TEST(GraphBreaks, ThousandsInARowTakeOneImportAndLinearWork) {
  for (const size_t memory_limit : {size_t{0}, size_t{1} << 30}) {
    const auto bytes_allocated = [&](int count) {
      BuiltModel model = chain_of_breaks(count);
      Engine engine = model.engine({.threads = 1, .memory_limit = memory_limit});
      const AllocationCounter counter;
      for (const int step : {1, 1, 2}) {  // The last run evicts the plans of the first, one by one.
        EXPECT_THAT(values_of(engine.run(chain_inputs(static_cast<float>(step))).at("y0")),
                    ElementsAre(count * (count - 1) / 2 + count * step));
      }
      EXPECT_EQ(model.import_count(), 2);
      return counter.bytes();
    };
    const size_t for_few = bytes_allocated(250);
    EXPECT_LT(bytes_allocated(2000), 9 * for_few);
  }
}

TEST(GraphBreaks, AWarmRunAcrossManyAllocatesNothing) {
  BuiltModel model = chain_of_breaks(100);
  Engine engine = model.engine();
  EXPECT_EQ(allocations_when_warm(engine, chain_inputs(1)), 0U);
}

}  // namespace
}  // namespace tercel::testing
