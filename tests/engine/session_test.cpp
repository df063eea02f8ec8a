#include <array>
#include <chrono>
#include <deque>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "core/raw_bytes.h"
#include "engine/built_model.h"
#include "engine/probe_backend.h"
#include "runtime/backends.h"

namespace tercel::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

const TensorInfo kAnyVector = floats({kFreeAxis});
const SessionOptions kOnProbe{.backends = {"probe"}, .threads = 1, .log = [](std::string_view) {}};

Values add_one(Builder& b, const Values& x) {
  return {b.add(x[0], b.scalar_like(x[0], 1))};
}

TensorMap zeros(int64_t count) {
  return {{"x0", Tensor(DataType::Float32, {count})}};
}

TEST(Session, TakesAnyBatchThatTheModelAllows) {
  BuiltModel model({floats({kFreeAxis, 3})}, [](Builder& b, const Values& x) {
    return Values{b.reduce(ReduceOperation::Sum, x[0], 0b10, false)};
  });
  Engine engine = model.engine();
  for (const int64_t rows : {8, 1, 5, 0, 8}) {
    const TensorMap outputs = engine.run({{"x0", tensor_of({rows, 3}, std::vector<float>(rows * 3, 1))}});
    EXPECT_THAT(values_of(outputs.at("y0")), AllOf(SizeIs(rows), Each(3)));
  }
  EXPECT_EQ(model.import_count(), 4);
}

TEST(Session, BreaksTheGraphAtAShapeAndABranchThatComeFromData) {
  BuiltModel model(
      {floats({4}), {DataType::Int64, {}}, {DataType::Bool, {}}},
      [](Builder& b, const Values& x) {
        const Value doubled = b.add(x[0], x[0]);
        const Value shaped = b.reshape(doubled, {b.resolve_integer(b.add(x[1], b.scalar_like(x[1], 1))), -1});
        return Values{b.resolve_integer(x[2]) != 0 ? b.neg(shaped) : shaped, doubled};
      },
      2);
  Engine engine = model.engine();
  EXPECT_EQ(engine.plan().cut_at, "test");
  for (int round = 0; round < 2; ++round) {
    const int imports_before = model.import_count();
    for (const auto& [rows, negate] : {std::pair<int64_t, bool>{2, true}, {4, true}, {2, false}, {4, false}}) {
      const auto last = static_cast<float>(rows + round);
      const TensorMap outputs = engine.run({{"x0", tensor_of<float>({4}, {1, 2, 3, last})},
                                            {"x1", tensor_of<int64_t>({}, {rows - 1})},
                                            {"x2", tensor_of<bool>({}, {negate})}});
      const float sign = negate ? -1 : 1;
      EXPECT_THAT(outputs.at("y0").shape(), ElementsAre(rows, 4 / rows));
      EXPECT_THAT(values_of(outputs.at("y0")), ElementsAre(sign * 2, sign * 4, sign * 6, sign * 2 * last));
      EXPECT_THAT(values_of(outputs.at("y1")), ElementsAre(2, 4, 6, 2 * last));
    }
    EXPECT_EQ(model.import_count() - imports_before, round == 0 ? 4 : 0);
  }
}

TEST(Session, KeepsOnlyTheMostRecentlyUsedPlans) {
  BuiltModel model({kAnyVector}, add_one);
  Engine engine = model.engine({.plan_cache_size = 2});
  for (const int64_t count : {1, 2, 1, 3, 1}) {
    engine.run(zeros(count));
  }
  EXPECT_EQ(model.import_count(), 3);
  engine.run(zeros(2));
  EXPECT_EQ(model.import_count(), 4);
}

TEST(Session, KeepsAllThePlansOfARunThatHasMoreThanTheCacheHolds) {
  const auto probe = std::make_shared<ProbeBackend>();
  BuiltModel model({floats({1})}, [](Builder& b, Values x) {
    for (int subgraph = 1; subgraph <= 5; ++subgraph) {
      b.resolve(b.abs(x[0]));
      x[0] = b.add(x[0], b.scalar_like(x[0], subgraph));
    }
    return x;
  });
  SessionOptions options = kOnProbe;
  options.plan_cache_size = 2;
  Engine engine = model.engine(options, {probe});
  engine.run(zeros(1));
  EXPECT_THAT(values_of(engine.run(zeros(1)).at("y0")), ElementsAre(15));
  EXPECT_EQ(model.import_count(), 1);
  EXPECT_EQ(probe->pack_count(), 5);
}

TEST(TimeLimit, IsNotClaimedByARunWhoseLastStepOutlastsIt) {
  const auto probe =
      std::make_shared<ProbeBackend>([](const auto&) { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
  BuiltModel model({kAnyVector}, add_one);
  SessionOptions options = kOnProbe;
  options.time_limit_ms = 100;
  EXPECT_TRUE(fails_with([&] { model.engine(options, {probe}).run(zeros(1)); }, ErrorKind::Cancelled, {"time limit"}));
}

TEST(Cancellation, StopsASortInItsMiddleOnEveryHostBackend) {
  constexpr int64_t kCount = 50'000;
  const Tensor values = random_tensor({kCount, 1}, 1);
  for (const Descriptor& sort : {Descriptor(TopKDescriptor{.k = kCount}), Descriptor(UniqueDescriptor{})}) {
    for (const std::string backend : {"cpu", "reference"}) {
      ConstantStore constants(nullptr);
      Graph graph(constants);
      graph.add_node(sort, {graph.add_input(floats({kCount, 1}))}, {});
      const Node& node = graph.nodes().front();
      const Backends backends = make_backends({.backends = {backend}}, 1, kQuiet.log);
      Answer answer = backends.front()->offer(graph, node, {});
      answer = std::holds_alternative<Offer>(answer) ? answer : backends.back()->offer(graph, node, {});
      const Offer& offer = std::get<Offer>(answer);

      const ConstTensorHandle input(floats({kCount, 1}), values.data());
      ScopedTensorHandle scratch(raw_bytes(offer.scratch_bytes));
      std::deque<ScopedTensorHandle> outputs;
      QueueDescriptor handles{.inputs = {&input}, .scratch = &scratch};
      for (const ValueId output : node.outputs) {
        handles.outputs.push_back(&outputs.emplace_back(graph.info(output)));
      }
      std::stop_source stop;
      stop.request_stop();
      const Cancellation cancellation(stop.get_token());
      const CancellationScope scope(cancellation);
      SerialScheduler never_checks;
      EXPECT_TRUE(fails_with([&] { offer.make_workload(handles)->execute(never_checks); }, ErrorKind::Cancelled))
          << sort.name() << " on " << backend;
    }
  }
}

TEST(MemoryLimit, IsNotUsedUpByTheIdleContextsOfEarlierRuns) {
  std::function<void()> meanwhile;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto&) {
    if (meanwhile) {
      std::exchange(meanwhile, {})();
    }
  });
  BuiltModel model({kAnyVector}, [](Builder& b, const Values& x) { return Values{b.neg(add_one(b, x)[0])}; });
  SessionOptions options = kOnProbe;
  options.memory_limit = 9000;
  Engine engine = model.engine(options, {probe});
  meanwhile = [&] { EXPECT_TRUE(fails_with([&] { engine.run(zeros(2000)); }, ErrorKind::MemoryLimit)); };
  engine.run(zeros(1000));
  meanwhile = [&] { engine.run(zeros(1000)); };
  engine.run(zeros(1000));
  EXPECT_THAT(values_of(engine.run(zeros(2000)).at("y0")), Each(-1));
}

TEST(Session, PacksWeightsOnceForAllShapesAndSessionsOfAModel) {
  const auto probe = std::make_shared<ProbeBackend>();
  BuiltModel model({kAnyVector}, add_one);
  SessionOptions options = kOnProbe;
  options.plan_cache_size = 1;
  Engine first = model.engine(options, {probe});
  first.plan({{"x0", {1}}});
  EXPECT_EQ(probe->pack_count(), 0);
  for (const int64_t count : {1, 2, 3, 1}) {
    EXPECT_THAT(values_of(first.run(zeros(count)).at("y0")), AllOf(SizeIs(count), Each(1)));
  }
  model.engine(options, {probe}).run(zeros(9));
  EXPECT_EQ(probe->pack_count(), 1);
}

TEST(Session, PacksWeightsThatAreAnInputForEveryRun) {
  BuiltModel model({floats({1, 2}), floats({2, 1})},
                   [](Builder& b, const Values& x) { return Values{b.matmul(x[0], x[1])}; });
  Engine engine = model.engine();
  const TensorMap inputs{{"x0", tensor_of<float>({1, 2}, {1, 2})}, {"x1", tensor_of<float>({2, 1}, {3, 4})}};
  EXPECT_THAT(values_of(engine.run(inputs).at("y0")), ElementsAre(11));
  std::ranges::copy(std::array{6, 8}, inputs.at("x1").mutable_values<float>().begin());
  EXPECT_THAT(values_of(engine.run(inputs).at("y0")), ElementsAre(22));
}

TEST(Session, HandsWorkloadsTheCallersOwnBuffers) {
  std::pair<const void*, const void*> seen;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto& queue) {
    seen = {queue.inputs[0]->map(), queue.outputs[0]->map()};
  });
  BuiltModel model({kAnyVector}, add_one);
  Engine engine = model.engine(kOnProbe, {probe});
  const std::array<Tensor, 2> buffers{Tensor(DataType::Float32, {3}), Tensor(DataType::Float32, {3})};
  for (const size_t from : {0, 1}) {
    engine.run_into({{"x0", buffers[from]}}, {{"y0", buffers[1 - from]}});
    EXPECT_EQ(seen, std::pair(buffers[from].data(), buffers[1 - from].data()));
  }
  EXPECT_THAT(values_of(buffers[0]), Each(2));
}

TEST(Session, GivesAnOutputThatIsAlsoAnInputMemoryOfItsOwn) {
  BuiltModel model(
      {floats({2})},
      [](Builder&, const Values& x) {
        return Values{x[0], x[0]};
      },
      2);
  const Tensor input = tensor_of<float>({2}, {1, 2});
  const TensorMap outputs = model.engine().run({{"x0", input}});
  std::ranges::fill(input.mutable_values<float>(), 0);
  std::ranges::fill(outputs.at("y1").mutable_values<float>(), 0);
  EXPECT_THAT(values_of(outputs.at("y0")), ElementsAre(1, 2));
}

TEST(Session, LetsAnOutputOverwriteTheInputThatItWasMadeFrom) {
  BuiltModel model({floats({3})}, [](Builder& b, const Values& x) { return Values{b.slice(x[0], 0, 2, 3, -1)}; });
  const Tensor state = tensor_of<float>({3}, {1, 2, 3});
  model.engine().run_into({{"x0", state}}, {{"y0", state}});
  EXPECT_THAT(values_of(state), ElementsAre(3, 2, 1));
}

TEST(Session, FindsEveryOverlapAmongTheCallersTensors) {
  BuiltModel model(
      {floats({4})},
      [](Builder& b, const Values& x) {
        const Value negated = b.neg(x[0]);
        return Values{negated, b.slice(x[0], 0, 0, 1), b.sub(x[0], negated)};
      },
      3);
  Engine engine = model.engine();
  std::array<float, 14> memory{};
  const auto at = [&](size_t start, int64_t count) {
    return Tensor::borrow(DataType::Float32, {count}, &memory[start]);
  };
  std::minstd_rand random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::array<size_t, 4> starts{random() % 11, random() % 11, random() % 11, random() % 11};
    std::iota(memory.begin(), memory.end(), 0.0F);
    const TensorMap outputs{{"y0", at(starts[0], 4)}, {"y1", at(starts[1], 1)}, {"y2", at(starts[2], 4)}};
    const auto run = [&] { engine.run_into({{"x0", at(starts[3], 4)}}, outputs); };
    if ((0b1111 << starts[0] | 1 << starts[1] | 0b1111 << starts[2]) !=
        (0b1111 << starts[0]) + (1 << starts[1]) + (0b1111 << starts[2])) {
      ASSERT_TRUE(fails_with(run, ErrorKind::InvalidArgument, {"overlap"}));
      continue;
    }
    run();
    const auto x = static_cast<float>(starts[3]);
    ASSERT_EQ(values_of(outputs.at("y1")), std::vector{x});
    ASSERT_EQ(values_of(outputs.at("y2")), (std::vector{2 * x, 2 * x + 2, 2 * x + 4, 2 * x + 6}));
  }
}

TEST(Session, RefusesWrongArgumentsByName) {
  BuiltModel model(
      {floats({kFreeAxis, 2}), {DataType::UInt8, {1}}}, [](Builder&, const Values& x) { return x; }, 2);
  Engine engine = model.engine();
  const Tensor x0(DataType::Float64, {1, 2});
  const Tensor x1 = tensor_of<int64_t>({1}, {255});
  const auto refuses = [&](const TensorMap& inputs, const TensorMap& outputs, const std::vector<std::string>& texts) {
    return fails_with([&] { engine.run_into(inputs, outputs); }, ErrorKind::InvalidArgument, texts);
  };
  EXPECT_TRUE(refuses({{"x0", x0}}, {}, {"missing input 'x1'", "uint8 [1]"}));
  EXPECT_TRUE(refuses({{"image", x0}}, {}, {"'image'", "'x0'", "'x1'"}));
  EXPECT_TRUE(refuses({{"x0", Tensor(DataType::Float32, {2, 1})}}, {}, {"'x0'", "[2,1]", "[?,2]"}));
  EXPECT_TRUE(refuses({{"x0", Tensor(DataType::UInt8, {1, 2})}}, {}, {"'x0'", "uint8", "float32"}));
  EXPECT_TRUE(refuses({{"x1", tensor_of<int64_t>({1}, {256})}}, {}, {"'x1'", "256", "0 to 255"}));
  EXPECT_TRUE(refuses({{"x0", x0}, {"x1", x1}}, {{"y0", x0}}, {"'y0'", "float64 [1,2]", "float32 [1,2]"}));
  EXPECT_TRUE(refuses({{"x0", x0}, {"x1", x1}}, {{"z", x0}}, {"'z'", "'y0'"}));
  EXPECT_THAT(values_of<uint8_t>(engine.run({{"x0", x0}, {"x1", x1}}).at("y1")), ElementsAre(255));
}

TEST(Session, ReportsAFallbackOnceAndRefusesItWhenStrict) {
  BuiltModel model({kAnyVector}, [](Builder& b, const Values& x) {
    return Values{b.apply(BitCastDescriptor{.shape = x[0].shape()}, {x[0]})};
  });
  std::vector<std::string> messages;
  Engine engine = model.engine({.log = [&](std::string_view message) { messages.emplace_back(message); }});
  engine.run(zeros(1));
  engine.run(zeros(2));
  EXPECT_THAT(messages, ElementsAre(AllOf(HasSubstr("BitCast falls back to reference"), HasSubstr("cpu declines"))));
  EXPECT_TRUE(fails_with([&] { model.engine({.strict = true}).run(zeros(1)); }, ErrorKind::Unsupported,
                         {"'test'", "cpu declines"}));
  EXPECT_TRUE(fails_with([&] { model.engine({.backends = {"gpu"}}); }, ErrorKind::InvalidArgument,
                         {"'gpu'", "cpu, reference"}));
}

TEST(Session, OverlapsTwoOneThreadRuns) {
  // Each run stops inside its workload until the other has reached its own.
  std::array<std::promise<void>, 2> arrived;
  std::atomic<size_t> arrivals = 0;
  std::atomic<int> met = 0;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto&) {
    const size_t own = arrivals++;
    arrived.at(own).set_value();
    met += arrived[1 - own].get_future().wait_for(std::chrono::minutes(1)) == std::future_status::ready ? 1 : 0;
  });
  BuiltModel model({kAnyVector},
                   [](Builder& b, const Values& x) { return Values{b.neg(add_one(b, {b.abs(x[0])})[0])}; });
  Engine engine = model.engine(kOnProbe, {probe});
  const auto run = [&](float value) {
    return values_of(engine.run({{"x0", tensor_of<float>({1}, {value})}}).at("y0"));
  };
  auto other = std::async(std::launch::async, run, 10);
  EXPECT_THAT(run(20), ElementsAre(-21));
  EXPECT_THAT(other.get(), ElementsAre(-11));
  EXPECT_EQ(met, 2);
}

TEST(Session, GivesManyThreadsWithChangingShapesTheSameBitsAsOne) {
  BuiltModel model({floats({1, kFreeAxis, 20, 16})}, [](Builder& b, const Values& x) {
    return Values{conv(b, b.relu(conv(b, x[0], 32, {.kernel = 3})), 32, {.kernel = 3, .groups = 32})};
  });
  const auto answer = [](Engine& engine, int64_t height) {
    return values_of(engine.run({{"x0", random_tensor({1, height, 20, 16}, 1)}}).at("y0"));
  };
  Engine alone = model.engine({.threads = 1});
  std::vector<std::vector<float>> expected;
  expected.reserve(5);
  for (int64_t shape = 0; shape < 5; ++shape) {
    expected.push_back(answer(alone, 7 + 6 * shape));
  }
  Engine shared = model.engine({.threads = 3, .plan_cache_size = 3});
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (size_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (size_t run = 0; run < 40; ++run) {
        const size_t shape = run * (caller + 1) % expected.size();
        EXPECT_TRUE(answer(shared, 7 + 6 * static_cast<int64_t>(shape)) == expected[shape]);
      }
    });
  }
}

TEST(Session, StopsWhenAnotherThreadCancelsAndWorksAfterwards) {
  std::stop_source stop;
  int executed = 0;
  const auto probe = std::make_shared<ProbeBackend>([&](const auto&) {
    ++executed;
    std::jthread([&] { stop.request_stop(); });
  });
  BuiltModel model({kAnyVector}, [](Builder& b, const Values& x) { return add_one(b, add_one(b, x)); });
  Engine engine = model.engine(kOnProbe, {probe});
  EXPECT_TRUE(fails_with([&] { engine.run(zeros(2), stop.get_token()); }, ErrorKind::Cancelled));
  EXPECT_EQ(executed, 1);
  EXPECT_THAT(values_of(engine.run(zeros(2)).at("y0")), ElementsAre(2, 2));
}

}  // namespace
}  // namespace tercel::testing
