// The program cache and the tuner.

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <sys/resource.h>
#include <unistd.h>

#include "backends/opencl/driver.h"
#include "core/errors.h"
#include "engine/built_model.h"
#include "opencl/test_runtime.h"
#include "tercel/cl/functions.h"

namespace tercel::testing {
namespace {

class OpenClCache : public ::testing::Test {
 protected:
  ~OpenClCache() override { std::filesystem::remove_all(folder); }

  /// Doubles some integers in place, as a new process would, and returns how many programs that built.
  int builds(bool tune = false) const {
    const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = folder, .tune = tune});
    CLTensor values(runtime, tensor_of<int32_t>({3}, {1, 2, 3}));
    CLElementwiseBinaryLayer add;
    add.configure({&values, &values}, {&values});
    add.run();
    EXPECT_THAT(values_of<int32_t>(values.read()), ::testing::ElementsAre(2, 4, 6));
    return opencl::Driver::of(*runtime).programs.build_count();
  }

  std::filesystem::path file_of(const std::string& extension) const {
    std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
    std::erase_if(files, [&](const auto& file) { return file.extension() != extension; });
    return files.size() == 1 ? files[0] : "";
  }

  static std::string read(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    return bytes.str();
  }

  const std::filesystem::path folder = ::testing::TempDir() + "tercel cache é " + std::to_string(getpid());
};

TEST_F(OpenClCache, ADamagedOrForeignEntryIsBuiltAgainAndMended) {
  EXPECT_EQ(builds(), 1);
  EXPECT_EQ(builds(), 0);
  const std::filesystem::path file = file_of(".program");
  const std::string whole = read(file);
  const auto flipped = [&](size_t position) {
    std::string bytes = whole;
    bytes.at(position) ^= 1;
    return bytes;
  };
  const size_t driver = whole.find(opencl::Driver::of(*opencl::test_runtime()).device.driver);
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() - 9), flipped(whole.size() - 99),
                                     flipped(driver), flipped(std::string_view("tercel cache ").size())}) {
    std::ofstream(file) << damaged;
    EXPECT_EQ(builds(), 1);
    EXPECT_EQ(builds(), 0);
  }
}

TEST_F(OpenClCache, ASoundEntryThatTheDriverRefusesIsBuiltAgain) {
  builds();
  const std::string whole = read(file_of(".program"));
  const size_t key = whole.find('\n', whole.find('\n') + 1) + 1;
  opencl::DiskCache(folder).store("program", whole.substr(key, whole.find('\0') - key), std::string(64, '?'));
  ASSERT_NE(read(file_of(".program")), whole);
  EXPECT_EQ(builds(), 1);
}

TEST_F(OpenClCache, AWriteThatFailsAsOnAFullDiskLeavesTheOldEntryAndNothingElse) {
  const opencl::DiskCache cache(folder);
  cache.store("program", "key", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  cache.store("program", "key", std::string(2000, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(cache.load("program", "key"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(OpenClCache, TheTunerKeepsItsChoicesThereAndChangesNoResult) {
  builds();
  EXPECT_EQ(file_of(".tuning"), "");
  builds(/*tune=*/true);
  const auto written = std::filesystem::last_write_time(file_of(".tuning"));
  builds(/*tune=*/true);
  EXPECT_EQ(std::filesystem::last_write_time(file_of(".tuning")), written);
}

TEST_F(OpenClCache, TuningInTheReleasedFormatStillApplies) {
  const opencl::Device& device = opencl::Driver::of(*opencl::test_runtime()).device;
  const std::string key = device.name + '\n' + device.driver;
  const std::string choices = "9752595338733786724 32\n";  // For the addition in `builds`.
  const std::string entry = text("tercel cache 1\n{:016x}\n{}", opencl::fingerprint(choices), key) + '\0' + choices;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / text("{:016x}.tuning", opencl::fingerprint(key))) << entry;
  const auto written = std::filesystem::last_write_time(file_of(".tuning")) - std::chrono::hours(1);
  std::filesystem::last_write_time(file_of(".tuning"), written);

  builds(/*tune=*/true);  // It would write the entry again if it found no choice for the launch.
  EXPECT_EQ(std::filesystem::last_write_time(file_of(".tuning")), written);
}

TEST_F(OpenClCache, TheTunerTakesTheSizeThatWasFastest) {
  const opencl::DiskCache cache(folder);
  const opencl::Device& device = opencl::Driver::of(*opencl::test_runtime()).device;
  const auto slow_unless_64 = [](size_t size) { return size == 64 ? 1.0 : 2.0; };
  EXPECT_EQ(opencl::Tuner(device, cache).tune(7, std::vector<size_t>{32, 64, 128}, slow_unless_64), 64);
  EXPECT_EQ(opencl::Tuner(device, cache).find(7), 64);
  EXPECT_EQ(opencl::Tuner(device, cache).find(8), std::nullopt);
}

}  // namespace
}  // namespace tercel::testing
