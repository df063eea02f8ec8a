#include "core/thread_pool.h"

#include <chrono>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/errors.h"
#include "engine/built_model.h"
#include "system/cores.h"

namespace tercel::testing {
namespace {

/// The deadline only turns a hang into a failure.
bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

/// Whether this many tasks are all under way at one moment.
bool runs_at_once(int threads, int spare_threads = 0) {
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  Team(threads + spare_threads).parallel_for(threads, [&](int64_t, int) {
    ++arrived;
    met += eventually([&] { return arrived == threads; }) ? 1 : 0;
  });
  return met == threads;
}

TEST(Team, RunsEachTaskOnceWhileOtherTeamsShareThePool) {
  std::vector<std::jthread> callers;
  for (const int threads : {1, 2, 3, 11}) {
    callers.emplace_back([threads] {
      for (int count = 0; count < 200; ++count) {
        std::vector<std::atomic<int>> calls(static_cast<size_t>(count));
        std::vector<std::atomic<int>> busy(static_cast<size_t>(threads));
        Team(threads).parallel_for(count, [&](int64_t index, int thread) {
          EXPECT_EQ(++busy.at(static_cast<size_t>(thread)), 1);
          ++calls.at(static_cast<size_t>(index));
          --busy.at(static_cast<size_t>(thread));
        });
        EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), count);
      }
    });
  }
}

TEST(Team, GivesEachOfAFewTasksAThreadOfItsOwn) {
  EXPECT_TRUE(runs_at_once(3, /*spare_threads=*/21));
}

TEST(Team, HonoursAThreadCountAboveTheProcessors) {
  EXPECT_TRUE(runs_at_once(available_cpus() + 2));
}

TEST(Team, GivesASlowThreadsTasksToTheOthers) {
  constexpr int kTasks = 60;
  for (const int slow : {0, 2}) {
    std::atomic<bool> held = false;
    std::atomic<int> done = 0;
    Team(3).parallel_for(kTasks, [&](int64_t, int thread) {
      // The slow thread's first task lasts until all the others are done, which include the rest of its own share.
      if (thread == slow) {
        held = true;
      }
      EXPECT_TRUE(eventually([&] { return thread == slow ? done == kTasks - 1 : held.load(); }));
      ++done;
    });
  }
}

TEST(Team, RethrowsATasksErrorAndGoesOnWorking) {
  Team team(3);
  const auto fail_at_seven = [](int64_t index, int) {
    if (index == 7) {
      invalid("task seven");
    }
  };
  EXPECT_TRUE(fails_with([&] { team.parallel_for(9, fail_at_seven); }, ErrorKind::InvalidModel, {"task seven"}));
  std::atomic<int64_t> sum = 0;
  team.parallel_for(5, [&](int64_t index, int) { sum += index; });
  EXPECT_EQ(sum, 10);
}

TEST(Team, WorkersSleepWhenThereIsNothingToDo) {
  ASSERT_TRUE(runs_at_once(3));
  EXPECT_TRUE(eventually([] {
    std::set<std::string> states;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string id;
      std::string name;
      std::string state;
      std::ifstream(task.path() / "stat") >> id >> name >> state;
      if (name == "(tercel)") {
        states.insert(state);
      }
    }
    return states == std::set<std::string>{"S"};
  }));
}

TEST(Team, HasNewWorkersInAForkedChild) {
  ASSERT_TRUE(runs_at_once(2));
  const pid_t child = fork();
  if (child == 0) {
    _exit(runs_at_once(2) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(AvailableCpus, FollowsTheAffinity) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cpus(), 1);
  });
}

}  // namespace
}  // namespace tercel::testing
