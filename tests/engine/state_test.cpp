#include <future>
#include <numeric>
#include <thread>

#include "engine/allocation_counter.h"
#include "engine/built_model.h"
#include "engine/probe_backend.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const SessionOptions kStateOnProbe{.backends = {"probe"}, .threads = 1, .log = [](std::string_view) {}};

/// Keeps the total of its inputs, and returns that plus one, which is a sum that a probe takes.
class RunningTotal : public ::testing::Test {
 protected:
  RunningTotal() { model_.description().state_count = 1; }

  static float add(Engine& engine, float x, const std::stop_token& stop = {}) {
    return values_of(engine.run({{"x0", tensor_of<float>({2}, {x, 0})}}, stop).at("y0"))[0] - 1;
  }

  BuiltModel model_{{floats({kFreeAxis})}, [](Builder& b, const Values& x) {
                      const Value total = x[1] ? b.add(x[1], x[0]) : x[0];
                      return Values{b.add(total, b.scalar_like(total, 1)), total};
                    }};
};

TEST_F(RunningTotal, BelongsToOneSessionUntilItIsReset) {
  Engine engine = model_.engine();
  Engine other = model_.engine();
  EXPECT_EQ(add(engine, 3), 3);
  EXPECT_EQ(add(other, 100), 100);
  EXPECT_EQ(add(engine, 4), 7);
  engine.prepare({{"x0", {2}}});
  EXPECT_EQ(add(engine, 5), 12);
  engine.reset_state();
  EXPECT_EQ(add(engine, 6), 6);
  EXPECT_EQ(add(other, 1), 101);
}

TEST_F(RunningTotal, IsLeftAsItWasByARunThatFails) {
  bool fails = true;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto&) {
    if (std::exchange(fails, !fails)) {
      throw Error(ErrorKind::InvalidArgument, "out of range");
    }
  });
  Engine engine = model_.engine(kStateOnProbe, {probe});
  for (const float total : {1.0F, 2.0F, 3.0F}) {
    EXPECT_TRUE(fails_with([&] { add(engine, 100); }, ErrorKind::InvalidArgument, {"out of range"}));
    EXPECT_EQ(add(engine, 1), total);
  }
}

TEST_F(RunningTotal, CountsEachRunOfManyThreadsOnce) {
  const auto probe = std::make_shared<ProbeBackend>([](const auto&) { std::this_thread::yield(); });
  Engine engine = model_.engine(kStateOnProbe, {probe});
  std::vector<float> totals(200);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (size_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      std::ranges::generate(std::span(totals).subspan(caller * 50, 50), [&] { return add(engine, 1); });
    });
  }
  callers.clear();
  std::vector<float> expected(totals.size());
  std::iota(expected.begin(), expected.end(), 1.0F);
  std::ranges::sort(totals);
  EXPECT_EQ(totals, expected);
}

TEST_F(RunningTotal, LetsARunBeCancelledWhileItWaitsForItsTurn) {
  std::function<void()> during_run;
  Engine engine = model_.engine(kStateOnProbe, {std::make_shared<ProbeBackend>([&](const auto&) { during_run(); })});
  during_run = [&] {
    const std::jthread waiting([&](const std::stop_token& stop) {
      EXPECT_TRUE(fails_with([&] { add(engine, 100, stop); }, ErrorKind::Cancelled));
    });
  };
  EXPECT_EQ(add(engine, 1), 1);
  EXPECT_EQ(add(engine, 1), 2);
}

TEST_F(RunningTotal, NeedsNoPlanningOncePreparedAndNoAllocationOnceWarm) {
  Engine engine = model_.engine();
  engine.prepare({{"x0", {2}}});
  const int imports = model_.import_count();
  EXPECT_EQ(allocations_when_warm(engine, {{"x0", random_tensor({2}, 1)}}), 0U);
  EXPECT_EQ(model_.import_count(), imports);
}

TEST_F(RunningTotal, CountsBothItsCopiesTowardsTheMemoryLimit) {
  const TensorMap inputs{{"x0", random_tensor({10'000}, 1)}};
  EXPECT_TRUE(fails_with([&] { model_.engine({.memory_limit = 79'000}).run(inputs); }, ErrorKind::MemoryLimit));
  Engine engine = model_.engine({.memory_limit = 81'000});
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(engine.run(inputs).size(), 1U);
  }
}

TEST(KeptState, MayGrowAndCrossAGraphBreak) {
  BuiltModel model({floats({1})}, [](Builder& b, const Values& x) {
    const Value earlier = x[1] ? x[1] : b.full(DataType::Float32, {0}, 0);
    const Value all = b.concat({earlier, x[0]}, 0);
    return Values{earlier, b.resolve_float(x[0]) > 0 ? all : earlier};
  });
  model.description().state_count = 1;
  Engine engine = model.engine();
  const auto append = [&](float x) { return values_of(engine.run({{"x0", tensor_of<float>({1}, {x})}}).at("y0")); };
  EXPECT_THAT(append(1), IsEmpty());
  EXPECT_THAT(append(-2), ElementsAre(1));
  EXPECT_THAT(append(3), ElementsAre(1));
  EXPECT_THAT(append(4), ElementsAre(1, 3));
}

}  // namespace
}  // namespace tercel::testing
