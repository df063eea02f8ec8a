// Many threads on shared sessions, for a long time.

#include <barrier>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>

#include <unistd.h>

#include "engine/allocation_counter.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

Values pooled_features(Builder& b, const Values& x) {
  const Value wide = b.relu(conv(b, x[0], 16, {.kernel = 3}));
  const Value joined = b.concat({conv(b, wide, 16, {.kernel = 3, .groups = 16}), wide}, 3);
  return {b.reduce(ReduceOperation::Mean, conv(b, joined, 4), 0b0110, false)};
}

/// It has a graph break.
Values attention_in_groups(Builder& b, const Values& x) {
  const Value tokens = b.matmul(b.reshape(x[0], {b.resolve_integer(x[1]), -1, 8}), random_constant(b, {8, 8}));
  const Value weights = b.softmax(b.matmul(tokens, b.transpose(tokens, {0, 2, 1})), -1);
  return {b.reduce(ReduceOperation::Mean, b.matmul(weights, tokens), 0b010, false)};
}

Values repeated_layer(Builder& b, const Values& x) {
  const Value weights = random_constant(b, {8, 8}, 1, 0.3F);
  const auto state = [&](const Value& left, const Value& hidden) {
    return LoopState{b.cast(left, DataType::Bool), {left, hidden}};
  };
  const LoopState end = b.loop(state(x[1], x[0]), [&](const LoopState& now) {
    return state(b.sub(now.carried[0], b.scalar_like(x[1], 1)), b.add(b.matmul(now.carried[1], weights), x[0]));
  });
  return {b.reduce(ReduceOperation::Mean, end.carried[1], 0b0111, false)};
}

size_t resident_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

/// A model, two sessions of it, and more shapes than they keep plans for.
class Served {
 public:
  explicit Served(const BuiltModel::Recipe& recipe)
      : model_({floats({1, kFreeAxis, kFreeAxis, 8}), {DataType::Int64, {}}}, recipe) {
    Engine plain = model_.engine({.backends = {"reference"}, .threads = 1, .disabled_mutators = {"all"}});
    for (int64_t height = 1; height <= 6; ++height) {
      for (int64_t groups = 1; groups <= 4; ++groups) {
        const TensorMap inputs{{"x0", random_tensor({1, 2 * height, 3 * groups, 8}, 1)},
                               {"x1", tensor_of<int64_t>({}, {groups})}};
        cases_.emplace_back(inputs, values_of(plain.run(inputs).at("y0")));
      }
    }
  }

  bool answers_rightly(bool is_serial, std::minstd_rand& random) {
    const auto& [inputs, expected] = cases_[random() % cases_.size()];
    const TensorMap outputs = (is_serial ? serial_ : parallel_).run(inputs);
    return std::ranges::equal(outputs.at("y0").values<float>(), expected,
                              [](float found, float wanted) { return std::abs(found - wanted) < 1e-4F; });
  }

 private:
  BuiltModel model_;
  Engine serial_ = model_.engine({.threads = 1, .memory_limit = size_t{8} << 20, .plan_cache_size = 4});
  Engine parallel_ = model_.engine({.threads = 3, .plan_cache_size = 12});
  std::vector<std::pair<TensorMap, std::vector<float>>> cases_;
};

struct Footprint {
  size_t heap = heap_use().bytes;
  size_t resident = resident_bytes();
};

/// Returns the footprint after each tenth of the runs.
std::vector<Footprint> serve_on_eight_threads(int runs) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 10;
  std::deque<Served> served;
  for (const auto recipe : {pooled_features, attention_in_groups, repeated_layer}) {
    served.emplace_back(recipe);
  }
  std::vector<Footprint> footprints;
  std::barrier round_ended(kThreads, [&]() noexcept { footprints.emplace_back(); });
  std::atomic<int> right = 0;
  const auto serve = [&](int thread) {
    std::minstd_rand random(thread + 1);
    const int count = runs / kThreads / kRounds;
    for (int round = 0; round < kRounds; ++round) {
      // All go through the sessions in one order, so that each soon has its context for every thread.
      for (int run = 0; run < count; ++run) {
        const size_t session = 2 * served.size() * run / count;
        right += served[session / 2].answers_rightly(session % 2 == 0, random) ? 1 : 0;
      }
      round_ended.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back(serve, thread);
  }
  threads.clear();
  EXPECT_EQ(right, runs);
  return footprints;
}

TEST(Endurance, EightThreadsOnSharedSessionsGetRightAnswersAndLeaveNothingBehind) {
  const Footprint before;
  serve_on_eight_threads(2'000);
  EXPECT_LT(Footprint().heap, before.heap + 8'000);  // The pool keeps its workers.
}

TEST(Endurance, MemoryStaysFlatOverAHundredThousandRuns) {
  if (std::getenv("TERCEL_SLOW_TESTS") == nullptr) {
    GTEST_SKIP() << "set TERCEL_SLOW_TESTS";
  }
  const std::vector<Footprint> footprints = serve_on_eight_threads(100'000);
  for (const Footprint& footprint : footprints) {
    std::cout << footprint.heap / 1024 << " KiB in use, " << footprint.resident / 1024 << " KiB resident\n";
  }
  // The caches are full by then, but what is in them varies. The least block that malloc gives, lost in each later
  // run, would make 1.4 MB.
  const auto early = std::span(footprints).first(4);
  EXPECT_LT(footprints.back().heap, std::ranges::max(early, {}, &Footprint::heap).heap + 500'000);
  EXPECT_LT(footprints.back().resident, early.back().resident + 3'000'000);
}

}  // namespace
}  // namespace tercel::testing
