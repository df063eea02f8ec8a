#include <functional>
#include <numeric>

#include <sys/resource.h>

#include "backends/reference/reference_backend.h"
#include "engine/allocation_counter.h"
#include "engine/built_model.h"
#include "engine/fake_device.h"
#include "engine/probe_backend.h"
#include "graph/definitions/cache_bytes.h"
#include "system/pages.h"

namespace tercel::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kCacheHeads = 2;
constexpr int64_t kHeadSize = 16;
constexpr int64_t kPositionBytes = kCacheHeads * kHeadSize * sizeof(float);

/// Positions `first` and on of a cache [1, heads, positions, size] in which every element has a value of its own.
Tensor cache_positions(int64_t first, int64_t count) {
  Tensor tensor(DataType::Float32, {1, kCacheHeads, count, kHeadSize});
  const std::span<float> values = tensor.mutable_values<float>();
  for (int64_t head = 0; head < kCacheHeads; ++head) {
    const std::span<float> line = values.subspan(head * count * kHeadSize, count * kHeadSize);
    std::iota(line.begin(), line.end(), static_cast<float>(1'000'000 * head + first * kHeadSize));
  }
  return tensor;
}

bool holds_positions(const Tensor& cache, int64_t count) {
  const Tensor expected = cache_positions(0, count);
  return cache.shape() == expected.shape() && std::ranges::equal(cache.values<float>(), expected.values<float>());
}

/// present = concat(past, fresh), and `picked` is position `pick` of that, which fails if there is none.
class AppendingModel final : public IModelSource {
 public:
  AppendingModel() {
    const Shape shape{kFreeAxis, kCacheHeads, kFreeAxis, kFreeAxis};
    model.inputs = {{"past", DataType::Float32, shape, {"batch", "", "held", "size"}},
                    {"fresh", DataType::Float32, shape, {"batch", "", "new", ""}},
                    {"pick", DataType::Int64, Shape{1}, {""}}};
    model.outputs = {{.name = "present"}, {.name = "picked"}};
    model.caches = {{0, 0, 2, {kFreeAxis, kFreeAxis, kFreeAxis, kHeadSize}}};
  }

  const ModelDescription& description() const override { return model; }

  Values import(Builder& b, Values x) const override {
    ++exact_imports;
    break_if_asked(b, x[2]);
    const Value present = b.concat({x[0], x[1]}, 2);
    return {present, b.gather(present, x[2], 2)};
  }

  std::vector<GrowingValue> import_growing(Builder& b, std::vector<GrowingValue> x, const LengthRange& range,
                                           const Value& length) const override {
    ranges.push_back(range);
    break_if_asked(b, x[2].value);
    if (range.capacity > longest) {
      throw NeedsExactLength{"the table ends", longest};
    }
    const int64_t count = x[1].value.extent(2);
    const Value present =
        b.apply(CacheUpdateDescriptor{.axis = 2, .extent = range.capacity + count},
                {x[0].value, x[1].value, b.reshape(length, {1}), length, {}, gives_pitch ? x[0].pitch : Value()});
    return {{present, GrowingAxis{2, count}}, {attend_to(b, present, x[2].value)}};
  }

  Engine engine(const SessionOptions& options = {}) { return {*this, constants_, options}; }

  ModelDescription model;
  int64_t longest = 1 << 20;
  bool has_break = false;
  bool gives_pitch = true;
  mutable int exact_imports = 0;
  mutable std::vector<LengthRange> ranges;

 private:
  /// Attention through a window of one key gives that position's values.
  static Value attend_to(Builder& b, const Value& cache, const Value& position) {
    const auto heads_of = [](int64_t rows) {
      return HeadLayout{0, kCacheHeads * rows * kHeadSize, rows * kHeadSize, kHeadSize};
    };
    const int64_t keys = cache.extent(2);
    return b.apply(AttentionDescriptor{.heads = kCacheHeads,
                                       .keys = keys,
                                       .key_size = kHeadSize,
                                       .value_size = kHeadSize,
                                       .layouts = {heads_of(1), heads_of(keys), heads_of(keys)},
                                       .window = {.before = 0, .after = 0}},
                   {b.full(DataType::Float32, {1, kCacheHeads, 1, kHeadSize}, 0),
                    cache,
                    cache,
                    {},
                    b.add(position, b.scalar_like(position, 1))});
  }

  void break_if_asked(Builder& b, const Value& pick) const {
    if (has_break) {
      b.resolve_integer(b.min(pick, b.scalar_like(pick, 0)));
    }
  }

  ConstantStore constants_{reference::evaluate};
};

TensorMap step_inputs(int64_t first, int64_t count = 1, int64_t pick = 0) {
  return {{"fresh", cache_positions(first, count)}, {"pick", tensor_of<int64_t>({1}, {pick})}};
}

TensorMap step_after(int64_t held, int64_t count = 1) {
  TensorMap inputs = step_inputs(held, count);
  inputs.set("past", cache_positions(0, held));
  return inputs;
}

TEST(LengthRanges, ServeEveryLengthWithFewPlans) {
  AppendingModel model;
  Engine engine = model.engine();
  for (const int64_t held : {0, 1, 2, 255, 256, 257, 512, 513, 100, 1024, 300}) {
    EXPECT_TRUE(holds_positions(engine.run(step_after(held)).at("present"), held + 1)) << held;
  }
  EXPECT_EQ(model.exact_imports, 1);
  EXPECT_THAT(model.ranges, ElementsAre(LengthRange{1, 256}, LengthRange{257, 512}, LengthRange{513, 1024}));
}

TEST(LengthRanges, AreSharedByPrepareProfileAndRun) {
  AppendingModel model;
  Engine engine = model.engine();
  const ShapeMap shapes{{"past", {1, kCacheHeads, 300, kHeadSize}}, {"fresh", {1, kCacheHeads, 1, kHeadSize}}};
  engine.prepare(shapes);
  EXPECT_EQ(engine.plan(shapes).least_length, 257);
  EXPECT_EQ(engine.profile(step_after(400)).length_capacity, 512);
  EXPECT_TRUE(holds_positions(engine.run(step_after(500)).at("present"), 501));
  EXPECT_EQ(model.ranges.size(), 1U);
  EXPECT_EQ(model.exact_imports, 0);
}

TEST(LengthRanges, EndWhereTheModelSaysAndRememberThat) {
  for (const bool has_break : {false, true}) {
    AppendingModel model;
    model.longest = 300;
    model.has_break = has_break;
    Engine engine = model.engine();
    for (const int64_t held : {298, 299, 300, 301, 302}) {
      EXPECT_TRUE(holds_positions(engine.run(step_after(held)).at("present"), held + 1)) << held;
    }
    EXPECT_THAT(model.ranges, ElementsAre(LengthRange{257, 512}, LengthRange{257, 300}));
    EXPECT_EQ(model.exact_imports, 2);
    const PlanReport report = engine.profile(step_after(301));
    EXPECT_EQ(report.length_capacity, 0);
    EXPECT_EQ(report.length_note, "the table ends");
  }
}

TEST(LengthRanges, AreGivenUpIfAStepWouldReadPastTheCallersMemory) {
  AppendingModel model;
  model.gives_pitch = false;
  Engine engine = model.engine();
  EXPECT_TRUE(holds_positions(engine.run(step_after(3)).at("present"), 4));
  EXPECT_THAT(engine.profile(step_after(4)).length_note, HasSubstr("cannot use a tensor that grows"));
}

TEST(LengthRanges, AreLeftToTheCpuBackend) {
  AppendingModel model;
  EXPECT_TRUE(holds_positions(model.engine({.backends = {"reference"}}).run(step_after(3)).at("present"), 4));
  EXPECT_THAT(model.ranges, IsEmpty());
}

TEST(LengthRanges, FollowTheMaskOfFixedBuffers) {
  ModelDescription model = AppendingModel().model;
  model.inputs[1] = {"tokens", DataType::Int64, Shape{1, kFreeAxis}, {}};
  model.inputs[2] = {"mask", DataType::Int64, Shape{1, kFreeAxis}, {}};
  model.cache_masks = {2};
  const auto growth_of = [&](int64_t held, int64_t tokens, int64_t mask) {
    Growth growth;
    growth.find(model, std::vector<std::optional<TensorInfo>>{floats({1, kCacheHeads, held, kHeadSize}),
                                                              floats({1, tokens}), floats({1, mask})});
    return growth;
  };
  EXPECT_THAT(growth_of(300, 4, 304).axes(), ElementsAre(GrowingAxis{2, 0}, std::nullopt, GrowingAxis{1, 4}));
  EXPECT_EQ(growth_of(300, 4, 304).length(), 300);
  EXPECT_THAT(growth_of(2048, 1, kHeadSize).axes(), ElementsAre(std::nullopt, std::nullopt, GrowingAxis{1, 0}));
  EXPECT_EQ(growth_of(2048, 1, 300).range(), (LengthRange{257, 512}));
  EXPECT_FALSE(growth_of(2048, 12, 12).range());
  EXPECT_FALSE(growth_of(0, 12, 12).range());
}

constexpr int64_t kDecodedSteps = 1000;

TEST(FedBackCache, CostsFourPlansAndOneCopyAStep) {
  AppendingModel model;
  Engine engine = model.engine();
  const int64_t bytes_before = cache_bytes_written;
  Tensor cache = cache_positions(0, 0);
  for (int64_t step = 0; step < kDecodedSteps; ++step) {
    TensorMap inputs = step_inputs(step);
    inputs.set("past", cache);
    cache = engine.run(inputs).at("present");
  }
  EXPECT_TRUE(holds_positions(cache, kDecodedSteps));
  EXPECT_EQ(model.exact_imports + model.ranges.size(), 4U);
  EXPECT_LE(cache_bytes_written - bytes_before, kDecodedSteps * (kDecodedSteps + 1) / 2 * kPositionBytes);
}

const SessionOptions kCarriedCache{.carry = {{"present", "past"}}};

/// Appends a position, and checks an earlier one.
bool appends(Engine& engine, int64_t position, int64_t count = 1) {
  const int64_t pick = position * 2 / 3;
  const TensorMap outputs = engine.run(step_inputs(position, count, pick));
  return outputs.size() == 1 && values_of(outputs.at("picked")) == values_of(cache_positions(pick, 1));
}

TEST(CarriedCache, CostsFourPlansAndIsCopiedOnlyWhenItOutgrowsItsBuffer) {
  AppendingModel model;
  Engine engine = model.engine(kCarriedCache);
  const int64_t bytes_before = cache_bytes_written;
  for (int64_t step = 0; step < kDecodedSteps; ++step) {
    ASSERT_TRUE(appends(engine, step)) << step;
  }
  EXPECT_EQ(model.exact_imports + model.ranges.size(), 4U);
  // The end of a range moves it twice: to a buffer that is just long enough, and then to one for the next range.
  EXPECT_LE(cache_bytes_written - bytes_before, (kDecodedSteps + 1 + 2 * 257 + 2 * 513) * kPositionBytes);
}

TEST(CarriedCache, PassesBetweenRangesAndExactPlansInStepsOfAnySize) {
  AppendingModel model;
  Engine engine = model.engine(kCarriedCache);
  int64_t held = 0;
  for (const auto& [count, longest] :
       {std::pair{5, 999}, {1, 999}, {2, 0}, {1, 999}, {3, 100}, {250, 999}, {1, 999}, {4, 300}, {1, 999}, {40, 0}}) {
    model.longest = longest;
    ASSERT_TRUE(appends(engine, held, count)) << held;
    held += count;
  }
}

TEST(CarriedCache, IsReplacedWhenFedAndEmptiedByAReset) {
  AppendingModel model;
  Engine engine = model.engine(kCarriedCache);
  const TensorMap prefix = step_after(20);
  engine.run(prefix);
  EXPECT_TRUE(appends(engine, 21));
  engine.run(step_after(2));
  EXPECT_TRUE(appends(engine, 3));
  EXPECT_TRUE(holds_positions(prefix.at("past"), 20));
  engine.reset_state();
  for (int64_t step = 0; step < 3; ++step) {
    EXPECT_EQ(values_of(engine.run(step_inputs(step + 7, 1, step)).at("picked")),
              values_of(cache_positions(step + 7, 1)));
  }
}

TEST(CarriedCache, KeepsItsLengthThroughAFailedStep) {
  AppendingModel model;
  Engine engine = model.engine(kCarriedCache);
  ASSERT_TRUE(appends(engine, 0, 253));
  for (int64_t held = 253; held < 260; ++held) {
    EXPECT_THROW(engine.run(step_inputs(5000, 1, 1 << 20)), Error);
    EXPECT_EQ(values_of(engine.run(step_inputs(held, 1, held)).at("picked")), values_of(cache_positions(held, 1)));
  }
}

TEST(CarriedCache, IsAllThatStaysOnADeviceThatFailsAStep) {
  const auto fake = std::make_shared<FakeDevice>();
  AppendingModel model;
  Engine engine =
      model.engine({.backends = {"fake"}, .strict = true, .custom_backends = {fake}, .carry = kCarriedCache.carry});
  engine.run(step_inputs(0, 3));
  fake->fails_to_build = true;  // By then the step has its arena, and a buffer for the longer cache.
  EXPECT_TRUE(fails_with([&] { engine.run(step_inputs(3, 1000)); }, ErrorKind::Device, {"compiler"}));
  EXPECT_LT(fake->bytes_in_use(), 1000 * kPositionBytes);
  fake->fails_to_build = false;
  EXPECT_EQ(values_of(engine.run(step_inputs(3, 1, 2)).at("picked")), values_of(cache_positions(2, 1)));
}

TEST(CarriedCache, GrowsWithoutAllocating) {
  AppendingModel model;
  Engine engine = model.engine(kCarriedCache);
  const TensorMap inputs = step_inputs(0);
  const TensorMap outputs = engine.run(inputs);
  engine.run_into(inputs, outputs);
  const AllocationCounter counter;
  for (int step = 0; step < 200; ++step) {
    engine.run_into(inputs, outputs);
  }
  EXPECT_EQ(counter.calls(), 0U);
}

TEST(CarriedCache, CountsTowardsTheMemoryLimit) {
  AppendingModel model;
  SessionOptions options = kCarriedCache;
  options.memory_limit = 1500 * kPositionBytes;
  Engine engine = model.engine(options);
  int64_t held = 0;
  const auto decode = [&] {
    while (held < 2000 && appends(engine, held)) {
      ++held;
    }
  };
  EXPECT_TRUE(fails_with(decode, ErrorKind::MemoryLimit));
  EXPECT_GE(held, 256);
  engine.reset_state();
  EXPECT_TRUE(appends(engine, 0));
}

TEST(Carry, RefusesWhatCannotWork) {
  AppendingModel model;
  const auto is_refused = [&](const std::map<std::string, std::string>& carry, const std::vector<std::string>& texts) {
    return fails_with([&] { model.engine({.carry = carry}).run(step_inputs(0)); }, ErrorKind::InvalidArgument, texts);
  };
  EXPECT_TRUE(is_refused({{"future", "past"}}, {"'future'", "'present', 'picked'"}));
  EXPECT_TRUE(is_refused({{"present", "passed"}}, {"'passed'"}));
  EXPECT_TRUE(is_refused({{"present", "pick"}}, {"'present'", "'pick'", "another type"}));
  EXPECT_TRUE(is_refused({{"present", "past"}, {"picked", "past"}}, {"both carried"}));
  EXPECT_TRUE(fails_with(
      [&] {
        model.engine(kCarriedCache).run_into(step_inputs(0), {{"present", Tensor()}});
      },
      ErrorKind::InvalidArgument, {"'present' is carried"}));
  model.model.caches[0].empty_shape = {};
  EXPECT_TRUE(is_refused(kCarriedCache.carry, {"'past'", "a first run must feed it"}));
}

TEST(Carry, TakesAnyPairAndStartsItFromZeros) {
  BuiltModel model(
      {floats({2}), floats({2}), floats({kFreeAxis})},
      [](Builder& b, const Values& x) {
        return Values{x[1], b.add(b.add(x[0], x[1]), x[2]), x[0]};
      },
      3);
  Engine engine = model.engine({.carry = {{"y0", "x0"}, {"y1", "x1"}}});
  for (const float expected : {0.0F, 0.0F, 1.0F, 2.0F, 4.0F, 7.0F}) {  // Fibonacci's numbers, less one.
    EXPECT_THAT(values_of(engine.run({{"x2", tensor_of<float>({1}, {1})}}).at("y2")), Each(expected));
  }
  EXPECT_EQ(allocations_when_warm(engine, {{"x2", random_tensor({1}, 1)}}), 0U);
  EXPECT_TRUE(fails_with(
      [&] {
        model.engine({.carry = {{"y2", "x2"}}}).run({});
      },
      ErrorKind::InvalidArgument, {"missing inputs", "'x0'"}));
}

/// Writes x1 into the buffer x0 from position x2, and perhaps at the next ones too. y1 is a sum that a probe takes.
class BoundCache : public ::testing::Test {
 protected:
  void step(Engine& engine, float value, int64_t start, const std::stop_token& stop = {}) {
    engine.run_into(
        {{"x0", buffer_}, {"x1", tensor_of<float>({1, 1}, {value})}, {"x2", tensor_of<int64_t>({1}, {start})}},
        {{"y0", buffer_}, {"y1", sum_}}, stop);
  }

  Values build(Builder& b, const Values& x) const {
    const CacheUpdateDescriptor update{.axis = 1, .extent = x[0].extent(1)};
    Value cache = b.apply(update, {x[0], x[1], x[2]});
    for (int index = 1; index < updates_; ++index) {
      cache = b.apply(update, {cache, x[1], b.add(x[2], b.scalar_like(x[2], index))});
    }
    return {cache, b.add(reads_old_cache_ ? b.sub(cache, x[0]) : cache, b.scalar_like(cache, 1))};
  }

  int updates_ = 1;
  bool reads_old_cache_ = false;
  Tensor buffer_ = tensor_of<float>({1, 4}, {1, 2, 3, 4});
  Tensor sum_{DataType::Float32, {1, 4}};
  BuiltModel model_{{floats({1, 4}), floats({1, 1}), {DataType::Int64, {1}}},
                    [this](Builder& b, const Values& x) { return build(b, x); },
                    2};
};

TEST_F(BoundCache, IsUpdatedInPlaceEvenByAChain) {
  for (updates_ = 1; updates_ <= 3; ++updates_) {
    Engine engine = model_.engine();
    const int64_t bytes_before = cache_bytes_written;
    step(engine, static_cast<float>(10 * updates_), 3 - updates_);
    EXPECT_EQ(cache_bytes_written - bytes_before, updates_ * int64_t{sizeof(float)});
  }
  EXPECT_THAT(values_of(buffer_), ElementsAre(30, 30, 30, 4));
  EXPECT_THAT(values_of(sum_), ElementsAre(31, 31, 31, 5));
}

TEST_F(BoundCache, IsCopiedIfALaterStepReadsWhatItHeld) {
  reads_old_cache_ = true;
  Engine engine = model_.engine();
  step(engine, 10, 1);
  EXPECT_THAT(values_of(buffer_), ElementsAre(1, 10, 3, 4));
  EXPECT_THAT(values_of(sum_), ElementsAre(1, 9, 1, 1));
}

TEST_F(BoundCache, IsAsItWasAfterAFailureOrACancellation) {
  updates_ = 2;
  for (const bool is_copied : {false, true}) {
    reads_old_cache_ = is_copied;
    std::stop_source stop;
    const auto probe = std::make_shared<ProbeBackend>([&](const auto&) { stop.request_stop(); });
    Engine engine = model_.engine({.backends = {"probe"}, .log = kQuiet.log}, {probe});
    EXPECT_TRUE(fails_with([&] { step(engine, 10, 3); }, ErrorKind::InvalidModel, {"is full"}));
    EXPECT_THAT(values_of(buffer_), ElementsAre(1, 2, 3, 4));
    EXPECT_TRUE(fails_with([&] { step(engine, 10, 1, stop.get_token()); }, ErrorKind::Cancelled));
    EXPECT_THAT(values_of(buffer_), ElementsAre(1, 2, 3, 4));
  }
}

TEST_F(BoundCache, KeepsASuccessfulStepWhenTheNextFailsEarly) {
  Engine engine = model_.engine();
  step(engine, 10, 1);
  std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(fails_with([&] { step(engine, 20, 2, stop.get_token()); }, ErrorKind::Cancelled));
  EXPECT_THROW(step(engine, 20, 4), Error);
  EXPECT_THAT(values_of(buffer_), ElementsAre(1, 10, 3, 4));
}

TEST_F(BoundCache, AllocatesNothingOnceWarm) {
  for (const bool is_copied : {false, true}) {
    reads_old_cache_ = is_copied;
    Engine engine = model_.engine();
    const TensorMap inputs{{"x0", buffer_}, {"x1", random_tensor({1, 1}, 1)}, {"x2", tensor_of<int64_t>({1}, {2})}};
    const TensorMap outputs{{"y0", buffer_}};
    engine.run_into(inputs, outputs);
    const AllocationCounter counter;
    engine.run_into(inputs, outputs);
    EXPECT_EQ(counter.calls(), 0U);
  }
}

TEST_F(BoundCache, MayBeAVariableOfTheModel) {
  BuiltModel model({floats({1, 1}), {DataType::Int64, {1}}}, [this](Builder& b, const Values& x) {
    const Values results = build(b, {x[2] ? x[2] : b.full(DataType::Float32, {1, 4}, 0), x[0], x[1]});
    return Values{results[1], results[0]};
  });
  model.description().state_count = 1;
  updates_ = 2;
  Engine engine = model.engine();
  const auto write = [&](float value, int64_t start) {
    return values_of(
        engine.run({{"x0", tensor_of<float>({1, 1}, {value})}, {"x1", tensor_of<int64_t>({1}, {start})}}).at("y0"));
  };
  write(10, 0);
  EXPECT_THROW(write(20, 3), Error);
  const int64_t bytes_before = cache_bytes_written;
  EXPECT_THAT(write(30, 1), ElementsAre(11, 31, 31, 1));
  EXPECT_EQ(cache_bytes_written - bytes_before, 2 * int64_t{sizeof(float)});
}

TEST_F(BoundCache, IsFullIfTheStepWouldLengthenIt) {
  AppendingModel model;
  const TensorMap inputs = step_after(8);
  EXPECT_TRUE(fails_with(
      [&] {
        model.engine().run_into(inputs, {{"present", inputs.at("past")}});
      },
      ErrorKind::InvalidArgument, {"input 'past' is full"}));
  EXPECT_TRUE(holds_positions(inputs.at("past"), 8));
}

TEST(Results, ReuseFreedMemoryAndOutliveTheirSession) {
  BuiltModel model({floats({kFreeAxis})}, [](Builder& b, const Values& x) { return Values{b.neg(x[0])}; });
  const TensorMap inputs{{"x0", random_tensor({1 << 20}, 1)}};
  const auto page_faults = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  Tensor kept;
  {
    Engine engine = model.engine({.threads = 1});
    kept = engine.run(inputs).at("y0");
    const TensorMap zeros{{"x0", Tensor(DataType::Float32, {1 << 20})}};
    engine.run(zeros);
    const auto faults_before = page_faults();
    for (int run = 0; run < 20; ++run) {
      EXPECT_NE(engine.run(zeros).at("y0").data(), kept.data());
    }
    EXPECT_TRUE(kUsesOnlyTheHeap || page_faults() - faults_before < 100);
  }
  EXPECT_TRUE(std::ranges::equal(kept.values<float>(), inputs.at("x0").values<float>(), {}, std::negate()));
}

}  // namespace
}  // namespace tercel::testing
