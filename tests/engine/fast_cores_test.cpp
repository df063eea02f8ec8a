#include <filesystem>
#include <fstream>
#include <numeric>
#include <string>
#include <thread>

#include <gmock/gmock.h>

#include "system/cores.h"
#include "system/linux/topology.h"

namespace tercel::testing {
namespace {

/// A made-up `/sys` and `/proc`.
class MadeUpBoard {
 public:
  explicit MadeUpBoard(const std::vector<std::string>& capacities) : cores_(capacities.size()) {
    std::string pattern = ::testing::TempDir() + "board-XXXXXX";
    root_ = mkdtemp(pattern.data());
    std::iota(cores_.begin(), cores_.end(), 0);
    for (const int core : cores_) {
      if (!capacities[core].empty()) {
        write("sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpu_capacity", capacities[core]);
      }
    }
  }
  MadeUpBoard(const MadeUpBoard&) = delete;
  MadeUpBoard& operator=(const MadeUpBoard&) = delete;
  ~MadeUpBoard() { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << content << '\n';
  }

  void allow(std::vector<int> cores) { cores_ = std::move(cores); }
  std::vector<int> fast() const { return fast_cores(cores_, root_); }
  int threads() const { return available_cpus(cores_, root_); }

 private:
  std::filesystem::path root_;
  std::vector<int> cores_;
};

const std::vector<std::string> kFourLittleAndFourBig{"414", "414", "414", "414", "1024", "1024", "1002", "1002"};

TEST(FastCores, AreTheBigOnesEvenIfTheirClocksDiffer) {
  const MadeUpBoard board(kFourLittleAndFourBig);
  EXPECT_EQ(board.fast(), (std::vector{4, 5, 6, 7}));
  EXPECT_EQ(board.threads(), 4);
}

TEST(FastCores, IncludeTheMiddleOfThreeClustersWhereverTheyAreNumbered) {
  EXPECT_EQ(MadeUpBoard({"1024", "160", "160", "498", "498", "160"}).fast(), (std::vector{0, 3, 4}));
}

TEST(FastCores, AreNotSingledOutAmongCoresThatAreAlike) {
  for (const char* other : {"1024", "800"}) {
    const MadeUpBoard board({"1024", "1024", other, other});
    EXPECT_THAT(board.fast(), ::testing::IsEmpty());
    EXPECT_EQ(board.threads(), 4);
  }
}

TEST(FastCores, AreNotGuessedWhereACapacityIsMissingOrDamaged) {
  for (const char* capacity : {"", "fast", "0", "-5"}) {
    EXPECT_EQ(MadeUpBoard({"400", "1024", capacity}).threads(), 3) << capacity;
  }
}

TEST(AvailableCpus, CountTheHardwareThreadsOfACoreOnce) {
  MadeUpBoard board({"", "", "", "", ""});
  for (const int core : {0, 1, 2, 3}) {
    board.write("sys/devices/system/cpu/cpu" + std::to_string(core) + "/topology/thread_siblings_list",
                core % 2 == 0 ? "0,2" : "1,3");
  }
  EXPECT_EQ(board.threads(), 3);
  board.allow({0, 2});
  EXPECT_EQ(board.threads(), 1);
  board.allow({2, 3});
  EXPECT_EQ(board.threads(), 2);
}

TEST(FastCores, AreChosenWithinTheAffinity) {
  MadeUpBoard board(kFourLittleAndFourBig);
  board.allow({0, 1, 2});
  EXPECT_EQ(board.threads(), 3);
  board.allow({2, 3, 4, 7});
  EXPECT_EQ(board.fast(), (std::vector{4, 7}));
}

TEST(FastCores, AreLimitedByTheQuota) {
  const MadeUpBoard board(kFourLittleAndFourBig);
  board.write("proc/self/cgroup", "0::/");
  board.write("sys/fs/cgroup/cpu.max", "300000 100000");
  EXPECT_EQ(board.threads(), 3);
}

TEST(FastCores, HoldAThreadThatStaysOnThem) {
  std::jthread([] {
    const std::vector<int> all = CoreSet::of_this_thread().numbers();
    CoreSet().confine(this_thread_handle());
    EXPECT_EQ(CoreSet::of_this_thread().numbers(), all);
    CoreSet({all.back()}).confine(this_thread_handle());
    EXPECT_EQ(CoreSet::of_this_thread().numbers(), std::vector{all.back()});
  });
}

}  // namespace
}  // namespace tercel::testing
