// Builder::loop: what is planned, what is kept, and what stops it.

#include <numeric>
#include <thread>

#include "engine/allocation_counter.h"
#include "engine/built_model.h"
#include "engine/fake_device.h"
#include "engine/probe_backend.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;

class Loops : public ::testing::Test {
 protected:
  using Iteration = std::function<void(const Value& counter, LoopState& state)>;

  /// Runs `step` for each counter below `count`. The counter is carried last.
  LoopState repeat(Builder& b, const Value& count, Values carried, size_t lists, const Iteration& step) {
    const auto with_counter = [&](LoopState state, const Value& counter) {
      state.goes_on = b.compare(ComparisonOperation::Less, counter, count);
      state.carried.push_back(counter);
      return state;
    };
    const LoopState start{.goes_on = {}, .carried = std::move(carried), .lists = std::vector<Values>(lists)};
    return b.loop(with_counter(start, b.scalar(DataType::Int64, 0)), [&](LoopState state) {
      ++bodies_built;
      const Value counter = state.carried.back();
      state.carried.pop_back();
      step(counter, state);
      return with_counter(std::move(state), b.add(counter, b.scalar_like(counter, 1)));
    });
  }

  /// Adds the counter to x1 in each iteration, and collects the sums.
  BuiltModel running_sums() {
    return {inputs,
            [this](Builder& b, const Values& x) {
              const LoopState end = repeat(b, x[0], {x[1]}, 1, [&](const Value& counter, LoopState& state) {
                state.carried[0] = b.add(state.carried[0], b.cast(counter, DataType::Float32));
                state.lists[0].push_back(state.carried[0]);
              });
              return Values{end.carried[0], end.lists[0].empty() ? b.integers({}) : end.lists[0][0]};
            },
            2};
  }

  static TensorMap feed(int64_t count) {
    return {{"x0", tensor_of<int64_t>({}, {count})}, {"x1", tensor_of<float>({2}, {1, 2})}};
  }

  const std::vector<TensorInfo> inputs = {{DataType::Int64, {}}, floats({2})};
  std::atomic<int> bodies_built = 0;
};

TEST_F(Loops, ABodyIsPlannedOnceWhateverTheCount) {
  BuiltModel model = running_sums();
  Engine engine = model.engine();
  EXPECT_THAT(values_of(engine.run(feed(0)).at("y0")), ElementsAre(1, 2));
  EXPECT_EQ(bodies_built, 0);
  const TensorMap outputs = engine.run(feed(3));
  EXPECT_THAT(values_of(outputs.at("y0")), ElementsAre(4, 5));
  EXPECT_THAT(outputs.at("y1").shape(), ElementsAre(3, 2));
  EXPECT_THAT(values_of(outputs.at("y1")), ElementsAre(1, 2, 2, 3, 4, 5));
  EXPECT_THAT(values_of(engine.run(feed(1000)).at("y0")), ElementsAre(499501, 499502));
  EXPECT_EQ(bodies_built, 1);
}

TEST_F(Loops, AWarmRunAllocatesNothing) {
  BuiltModel model = running_sums();
  Engine engine = model.engine();
  EXPECT_EQ(allocations_when_warm(engine, feed(100)), 0);
}

TEST_F(Loops, WhatIsCollectedCountsTowardsTheMemoryLimit) {
  BuiltModel model = running_sums();
  Engine engine = model.engine({.memory_limit = 100'000});
  EXPECT_TRUE(fails_with([&] { engine.run(feed(int64_t{1} << 60)); }, ErrorKind::MemoryLimit));
  EXPECT_THAT(values_of(engine.run(feed(1000)).at("y0")), ElementsAre(499501, 499502));
}

TEST_F(Loops, ShapesMayChangeAndTheCacheStaysBounded) {
  BuiltModel model(inputs, [&](Builder& b, const Values& x) {
    return Values{repeat(b, x[0], {b.integers({})}, 0, [&](const Value& counter, LoopState& state) {
                    state.carried[0] = b.concat({state.carried[0], b.reshape(counter, {1})}, 0);
                  }).carried[0]};
  });
  Engine engine = model.engine({.plan_cache_size = 8});
  // Each of these small plans counts as a 64th of one.
  for (const auto& [count, built] : {std::pair{3, 3}, {4, 1}, {100, 96}, {100, 0}, {600, 500}, {600, 600}}) {
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(values_of<int64_t>(engine.run(feed(count)).at("y0")), expected);
    EXPECT_EQ(bodies_built.exchange(0), built);
  }
}

TEST_F(Loops, EverNewShapesLeaveTheWeightsAroundThemPacked) {
  const auto probe = std::make_shared<ProbeBackend>();
  BuiltModel model(inputs, [&](Builder& b, const Values& x) {
    const Value start = b.add(x[1], b.scalar_like(x[1], 1));
    const LoopState end = repeat(b, x[0], {start}, 0, [&](const Value&, LoopState& state) {
      state.carried[0] = b.concat({state.carried[0], x[1]}, 0);
    });
    return Values{b.add(end.carried[0], b.scalar_like(x[1], 2))};
  });
  Engine engine = model.engine({.backends = {"probe"}, .plan_cache_size = 8, .log = kQuiet.log}, {probe});
  engine.run(feed(600));
  engine.run(feed(600));
  EXPECT_EQ(probe->pack_count(), 2);
}

TEST_F(Loops, ItemsOfOtherShapesStartAnotherStack) {
  BuiltModel model(
      inputs,
      [&](Builder& b, const Values& x) {
        return repeat(b, x[0], {}, 1,
                      [&](const Value& counter, LoopState& state) {
                        const bool is_early =
                            b.resolve_integer(b.compare(ComparisonOperation::Less, counter, b.integers(Shape{2}))) != 0;
                        state.lists[0].push_back(is_early ? counter : x[1]);
                      })
            .lists[0];
      },
      2);
  const TensorMap outputs = model.engine().run(feed(4));
  EXPECT_THAT(values_of<int64_t>(outputs.at("y0")), ElementsAre(0, 1));
  EXPECT_THAT(values_of(outputs.at("y1")), ElementsAre(1, 2, 1, 2));
  EXPECT_EQ(bodies_built, 2);
}

TEST_F(Loops, CarriedTensorsMayChangePlacesOrStay) {
  BuiltModel model(
      inputs,
      [&](Builder& b, const Values& x) {
        Values end = repeat(b, x[0], {x[1], b.neg(x[1]), x[1], {}}, 0, [](const Value&, LoopState& state) {
                       std::swap(state.carried[0], state.carried[1]);
                     }).carried;
        EXPECT_FALSE(end[3]);
        end.resize(3);
        return end;
      },
      3);
  const TensorMap outputs = model.engine().run(feed(5));
  EXPECT_THAT(values_of(outputs.at("y0")), ElementsAre(-1, -2));
  EXPECT_THAT(values_of(outputs.at("y1")), ElementsAre(1, 2));
  EXPECT_THAT(values_of(outputs.at("y2")), ElementsAre(1, 2));
}

TEST_F(Loops, NestWithGraphBreaksInsideInAnySizeOfCacheOnManyThreads) {
  // Adds x0 for each pair j < i < x0 with an odd j.
  BuiltModel model(inputs, [&](Builder& b, const Values& x) {
    const auto inner = [&](const Value& j, LoopState& state) {
      const Value half = b.div(j, b.scalar_like(j, 2));
      if (b.resolve_integer(b.sub(j, b.add(half, half))) == 1) {
        state.carried[0] = b.add(state.carried[0], b.scalar(DataType::Float32, b.resolve_float(x[0])));
      }
    };
    return Values{repeat(b, x[0], {x[1]}, 0, [&](const Value& i, LoopState& state) {
                    state.carried[0] = repeat(b, i, {state.carried[0]}, 0, inner).carried[0];
                  }).carried[0]};
  });
  for (const size_t cache_size : {1U, 3U, 64U}) {
    Engine engine = model.engine({.plan_cache_size = cache_size});
    const auto run_all = [&] {
      for (const int64_t count : {5, 0, 7, 5, 2}) {
        const int64_t pairs = (count - 1) * (count - 1) / 4;
        EXPECT_THAT(values_of(engine.run(feed(count)).at("y0")), ElementsAre(1 + pairs * count, 2 + pairs * count));
      }
    };
    const std::jthread other(run_all);
    run_all();
  }
}

TEST_F(Loops, WhatAnIterationResolvesIsDataAgainAfterIt) {
  BuiltModel model(inputs, [&](Builder& b, const Values& x) {
    const Value real = b.dequantize(b.cast(x[0], DataType::Int8), {{0.5F}, {0}});
    b.resolve(b.neg(x[1]));  // From here on, only `real` leads to its integers.
    const LoopState end = repeat(b, x[0], {x[1]}, 0, [&](const Value&, LoopState& state) {
      state.carried[0] = b.add(state.carried[0], b.scalar_like(real, b.resolve_float(real)));
    });
    EXPECT_FALSE(real.is_constant());
    return Values{b.mul(end.carried[0], real)};
  });
  Engine engine = model.engine(kQuiet);
  EXPECT_THAT(values_of(engine.run(feed(4)).at("y0")), ElementsAre(18, 20));
  EXPECT_THAT(values_of(engine.run(feed(6)).at("y0")), ElementsAre(57, 60));
}

TEST_F(Loops, CarriedTensorsStayOnADevice) {
  BuiltModel model({{DataType::Int64, {}}, floats({1, 16, 16, 32})}, [&](Builder& b, const Values& x) {
    return Values{repeat(b, x[0], {x[1]}, 0, [&](const Value&, LoopState& state) {
                    state.carried[0] = conv(b, b.softmax(state.carried[0], 3), 32, {.kernel = 3});
                  }).carried[0]};
  });
  const auto fake = std::make_shared<FakeDevice>();
  Engine engine = model.engine({.backends = {"fake"}, .log = kQuiet.log}, {fake});
  const TensorMap fed = {{"x0", tensor_of<int64_t>({}, {10})}, {"x1", random_tensor({1, 16, 16, 32}, 1)}};
  const std::vector<float> expected = values_of(model.engine().run(fed).at("y0"));
  EXPECT_THAT(values_of(engine.run(fed).at("y0")), ::testing::Pointwise(::testing::FloatNear(1e-4F), expected));
  const int copies_in_ten = fake->copies;
  fake->copies = 0;
  engine.run({{"x0", tensor_of<int64_t>({}, {20})}, {"x1", fed.at("x1")}});
  EXPECT_LE(fake->copies, copies_in_ten);
}

TEST_F(Loops, CancellingStopsAnEndlessOne) {
  std::stop_source stop;
  int iterations = 0;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto&) { ++iterations == 1000 && stop.request_stop(); });
  BuiltModel model({floats({1})}, [](Builder& b, const Values& x) {
    const Value always = b.scalar(DataType::Bool, 1);
    return b
        .loop({always, x},
              [&](const LoopState& state) {
                return LoopState{always, {b.add(state.carried[0], x[0])}};
              })
        .carried;
  });
  Engine engine = model.engine({.backends = {"probe"}, .log = kQuiet.log}, {probe});
  EXPECT_TRUE(fails_with([&] { engine.run(model.random_inputs(1), stop.get_token()); }, ErrorKind::Cancelled));
  EXPECT_EQ(iterations, 1000);
}

}  // namespace
}  // namespace tercel::testing
