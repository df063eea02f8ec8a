// What the program around a session may do: fork, pin and renice its threads, and write any byte for true.

#include <array>
#include <csignal>
#include <future>
#include <thread>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/allocation_counter.h"
#include "engine/built_model.h"
#include "engine/probe_backend.h"
#include "graph/custom_node.h"
#include "system/cores.h"

namespace tercel::testing {
namespace {

/// A child has a pool of its own, and a hang there ends in a failure.
bool holds_in_a_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// What `ask` gives on a worker of this thread's team.
template <typename Ask>
auto on_a_worker(Ask ask) {
  decltype(ask()) answer{};
  std::atomic<bool> has_answered = false;
  Team(2).parallel_for(2, [&](int64_t, int thread) {
    if (thread != 0) {
      answer = ask();
      has_answered = true;
    }
    while (!has_answered) {
      std::this_thread::yield();
    }
  });
  return answer;
}

std::vector<int> own_cores() {
  return CoreSet::of_this_thread().numbers();
}

TEST(Workers, AreNotPinnedByTheFirstCaller) {
  EXPECT_TRUE(holds_in_a_child([] {
    const std::vector<int> all = own_cores();
    std::vector<int> found;
    std::jthread([&] {
      CoreSet({all.front()}).confine(this_thread_handle());
      found = on_a_worker(own_cores);
    }).join();
    return found == all || !fast_cores(all).empty();
  }));
}

TEST(Workers, StayOnTheCoresOfAPinnedProcessUntilItIsGivenMore) {
  EXPECT_TRUE(holds_in_a_child([] {
    const std::vector<int> all = own_cores();
    CoreSet({all.front()}).confine(this_thread_handle());
    const bool stayed = on_a_worker(own_cores) == own_cores();
    CoreSet(all).confine(this_thread_handle());
    return stayed && (on_a_worker(own_cores) == all || !fast_cores(all).empty());
  }));
}

TEST(Workers, HaveThePriorityOfTheirCallerAndNotOfTheFirst) {
  EXPECT_TRUE(holds_in_a_child([] {
    const auto niceness = [] { return getpriority(PRIO_PROCESS, 0); };
    int of_the_first = 0;
    std::jthread([&] {
      setpriority(PRIO_PROCESS, 0, 19);
      of_the_first = on_a_worker(niceness);
    }).join();
    return of_the_first == 19 && on_a_worker(niceness) == niceness();
  }));
}

TEST(Workers, LeaveTheProcessesSignalsToTheProgram) {
  const auto blocks = [](int signal) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return sigismember(&blocked, signal) == 1;
  };
  EXPECT_TRUE(on_a_worker([&] { return blocks(SIGTERM) && blocks(SIGINT) && !blocks(SIGSEGV); }));
  EXPECT_FALSE(blocks(SIGTERM));
}

/// Stops the first thread that reaches it, until the test lets that go on.
class Checkpoint {
 public:
  void reach() {
    if (!is_reached_.exchange(true)) {
      is_reached_.notify_all();
      is_open_.wait(false);
    }
  }

  /// Forks while `work` is held here on another thread.
  bool child_can_do(const std::function<bool()>& work) {
    std::future<bool> in_parent = std::async(std::launch::async, work);
    is_reached_.wait(false);
    const bool in_child = holds_in_a_child(work);
    is_open_ = true;
    is_open_.notify_all();
    return in_parent.get() && in_child;
  }

 private:
  std::atomic<bool> is_reached_ = false;
  std::atomic<bool> is_open_ = false;
};

TEST(ForkedChild, TakesOverTheWeightsThatAnotherThreadWasPacking) {
  Checkpoint checkpoint;
  const ConstantPtr weights = decoded_constant(floats({100, 100}), [&](std::byte*) { checkpoint.reach(); });
  BuiltModel model({floats({1, 100})},
                   [&](Builder& b, const Values& x) { return Values{b.matmul(x[0], b.constant(weights))}; });
  Engine engine = model.engine({.threads = 1});
  EXPECT_TRUE(checkpoint.child_can_do(
      [&] { return values_of(engine.run(model.random_inputs(1)).at("y0")) == std::vector<float>(100); }));
}

TEST(ForkedChild, TakesOverTheStateAndTheMemoryLimitThatAnotherThreadsRunHeld) {
  Checkpoint checkpoint;
  BuiltModel model({floats({1000})}, [](Builder& b, const Values& x) {
    const Value total = b.neg(b.add(x[1] ? x[1] : x[0], b.scalar_like(x[0], 1)));
    return Values{total, total};
  });
  model.description().state_count = 1;
  SessionOptions options{.backends = {"probe"}, .threads = 1, .memory_limit = 14'000, .log = kQuiet.log};
  Engine engine = model.engine(options, {std::make_shared<ProbeBackend>([&](const auto&) { checkpoint.reach(); })});
  EXPECT_TRUE(checkpoint.child_can_do([&] {
    return values_of(engine.run({{"x0", Tensor(DataType::Float32, {1000})}}).at("y0")) == std::vector<float>(1000, -1);
  }));
}

constexpr std::array<uint8_t, 4> kLooseBools{0, 1, 2, 255};
const TensorInfo kFourBools{DataType::Bool, {4}};

Value equals_true(Builder& b, const Value& x) {
  return b.compare(ComparisonOperation::Equal, x, b.scalar_like(x, 1));
}

TEST(LooseBools, InAnInputCostAWarmRunNoAllocation) {
  BuiltModel model({kFourBools}, [](Builder& b, const Values& x) { return Values{equals_true(b, x[0])}; });
  Engine engine = model.engine();
  const TensorMap outputs = engine.run({{"x0", Tensor(DataType::Bool, {4})}});
  const TensorMap inputs{{"x0", Tensor::borrow(DataType::Bool, {4}, kLooseBools.data())}};
  const AllocationCounter counter;
  engine.run_into(inputs, outputs);
  EXPECT_EQ(counter.calls(), 0U);
  EXPECT_THAT(values_of<bool>(outputs.at("y0")), ::testing::ElementsAre(false, true, true, true));
}

TEST(LooseBools, AreTrueInALiteralAndInACustomOperatorsOutput) {
  const CustomOperator loose{.name = "Loose", .prepare = [](const CustomNode&) {
                               return CustomKernel{
                                   {kFourBools}, [](std::span<const Tensor>, std::span<const Tensor> outputs) {
                                     std::ranges::copy(kLooseBools, static_cast<uint8_t*>(outputs[0].mutable_data()));
                                   }};
                             }};
  BuiltModel model(
      {},
      [&](Builder& b, const Values&) {
        return Values{equals_true(b, apply_custom(b, loose, {.output_count = 1}, {})[0]),
                      b.literal(kFourBools, kLooseBools.data())};
      },
      2);
  for (const NamedTensor& output : model.engine(kQuiet).run({})) {
    EXPECT_THAT(std::span(static_cast<const uint8_t*>(output.tensor.data()), 4), ::testing::ElementsAre(0, 1, 1, 1));
  }
}

}  // namespace
}  // namespace tercel::testing
