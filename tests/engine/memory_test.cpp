#include "engine/allocation_counter.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

/// Wide enough that its weights and arena dwarf what planning itself allocates.
Values wide_network(Builder& b, const Values& x) {
  const auto layer = [&](const Value& input, int64_t outputs, double weight) {
    return b.matmul(input, b.full(DataType::Float32, {input.extent(-1), outputs}, weight));
  };
  return {layer(b.relu(layer(x[0], 2048, 1)), 512, 0.5)};
}

TensorMap rows(int64_t count) {
  return {{"x0", Tensor(DataType::Float32, {count, 4})}};
}

size_t bytes_needed(BuiltModel& model, int64_t count) {
  const PlanReport plan = model.engine().plan({{"x0", {count, 4}}});
  return plan.arena_bytes + plan.weight_bytes;
}

TEST(MemoryLimit, RefusesWithTheFigureNeededBeforeAnyLargeAllocation) {
  BuiltModel model({floats({kFreeAxis, 4})}, wide_network);
  const size_t needed = bytes_needed(model, 256);
  EXPECT_GE(needed, (2048 * 512 + 256 * 2048) * sizeof(float));
  const TensorMap inputs = rows(256);
  Engine tight = model.engine({.memory_limit = needed - 1});
  const AllocationCounter counter;
  EXPECT_TRUE(fails_with([&] { tight.run(inputs); }, ErrorKind::MemoryLimit, {std::to_string(needed)}));
  EXPECT_LT(counter.bytes(), 100'000U);
  EXPECT_TRUE(fails_with([&] { tight.plan({{"x0", {256, 4}}}); }, ErrorKind::MemoryLimit, {std::to_string(needed)}));
  EXPECT_EQ(tight.run(rows(8)).at("y0").shape()[0], 8);
  EXPECT_EQ(model.engine({.memory_limit = needed}).run(inputs).at("y0").shape()[0], 256);
}

TEST(MemoryLimit, CountsSharedWeightsAndTheOneArenaOnce) {
  BuiltModel model({floats({kFreeAxis, 4})}, wide_network);
  Engine engine = model.engine({.memory_limit = bytes_needed(model, 64)});
  engine.run(rows(32));
  engine.run(rows(64));
  const TensorMap inputs = rows(48);
  const AllocationCounter counter;
  engine.run(inputs);
  EXPECT_LT(counter.bytes(), 48 * 512 * sizeof(float) + 100'000);  // The output, and no new arena or weights.
}

TEST(MemoryLimit, IsNotUsedUpByWhatAnEarlierRunCarriedAcrossAGraphBreak) {
  BuiltModel model({floats({kFreeAxis, 4})}, [](Builder& b, const Values& x) {
    const Value wide = b.broadcast(b.slice(x[0], 0, 0, 1), {5000, 4});
    if (x[0].extent(0) == 1) {
      b.resolve(x[0]);
    }
    return Values{b.neg(wide)};
  });
  Engine engine = model.engine({.memory_limit = 100'000});
  for (const int64_t count : {1, 2, 1}) {
    EXPECT_EQ(engine.run(rows(count)).at("y0").shape()[0], 5000);
  }
}

TEST(AllocationCounter, SeesAnotherThreadsAllocations) {
  Team team(2);
  team.parallel_for(2, [](int64_t, int) {});
  const AllocationCounter counter;
  team.parallel_for(64, [](int64_t, int) { Tensor(DataType::Float32, {1000}); });
  EXPECT_GE(counter.bytes(), 64 * 4000U);
}

TEST(WarmRun, AllocatesNothingOnAnyThreadEvenAcrossAGraphBreak) {
  BuiltModel model({floats({1, 40, 40, 16}), {DataType::Int64, {}}}, [](Builder& b, const Values& x) {
    const Value y = b.relu(conv(b, x[0], 32, {.kernel = 3}));
    const Value joined = b.concat({conv(b, y, 32, {.kernel = 3, .groups = 32}), x[0]}, 3);
    const Value tokens = b.reshape(joined, {b.resolve_integer(x[1]), -1, 48});
    return Values{b.softmax(b.matmul(tokens, b.transpose(tokens, {0, 2, 1})), -1)};
  });
  for (const int threads : {1, 4}) {
    Engine engine = model.engine({.threads = threads});
    EXPECT_EQ(allocations_when_warm(engine,
                                    {{"x0", random_tensor({1, 40, 40, 16}, 1)}, {"x1", tensor_of<int64_t>({}, {16})}}),
              0U);
  }
}

TEST(WarmRun, AllocatesNothingAsAHugeArenaIsGivenBackAndTakenAgain) {
  BuiltModel model({floats({kFreeAxis, 4})}, [](Builder& b, const Values& x) {
    return Values{b.reduce(ReduceOperation::Max, b.matmul(x[0], b.transpose(x[0], {1, 0})), 0b11, false)};
  });
  Engine engine = model.engine({.threads = 1});
  const TensorMap huge{{"x0", tensor_of({1200, 4}, std::vector<float>(4800, 1))}};
  const TensorMap small = rows(2);
  const TensorMap outputs = engine.run(huge);
  engine.run(small);
  const AllocationCounter counter;
  for (int run = 0; run < 50; ++run) {
    engine.run_into(small, outputs);
  }
  engine.run_into(huge, outputs);
  EXPECT_EQ(counter.calls(), 0U);
  EXPECT_EQ(values_of(outputs.at("y0"))[0], 4);
}

}  // namespace
}  // namespace tercel::testing
