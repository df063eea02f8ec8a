#include "system/shared_file.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "system/linux/mounts.h"

namespace tercel::testing {
namespace {

class SharedFileDeathTest : public ::testing::Test {
 public:
  static constexpr size_t kBytes = size_t{1} << 17;

  SharedFileDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which no handler is installed yet.
    write();
  }
  ~SharedFileDeathTest() override { std::filesystem::remove(path); }

  void write() const { std::ofstream(path) << std::string(kBytes, 'w'); }

  /// As the kernel does to a process that has been stopped for too long.
  static void end_leases() {
    for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
      fcntl(std::stoi(open.path().filename()), F_SETLEASE, F_UNLCK);
    }
  }

  /// Reads past the end of a mapping of the program's own.
  void fault_elsewhere() const {
    const int empty = memfd_create("empty", 0);
    const auto* mapping = static_cast<const volatile char*>(mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, empty, 0));
    std::filesystem::remove(path);
    _exit(mapping[0]);
  }

  std::filesystem::path path = ::testing::TempDir() + "shared-" + std::to_string(getpid());
};

TEST_F(SharedFileDeathTest, ATruncationAfterTheLeaseHasEndedIsReportedAndKillsNothing) {
  const auto file = SharedFile::map(path);
  ASSERT_TRUE(file);
  const volatile std::byte* last = &file->bytes().back();
  EXPECT_EQ(std::byte(*last), std::byte{'w'});
  end_leases();
  std::filesystem::resize_file(path, 0);
  EXPECT_EQ(std::byte(*last), std::byte{0});
  EXPECT_FALSE(file->is_intact());

  write();
  ASSERT_TRUE(file->map_again());
  EXPECT_EQ(std::byte(*last), std::byte{'w'});
  EXPECT_TRUE(file->is_intact());
}

TEST_F(SharedFileDeathTest, TheProgramsOwnBusErrorsGoWhereTheyDidBefore) {
  const auto fault_with = [&](void (*handler)(int)) {
    std::signal(SIGBUS, handler);
    const auto file = SharedFile::map(path);
    ASSERT_TRUE(file);
    fault_elsewhere();
  };
  EXPECT_EXIT(fault_with(SIG_DFL), ::testing::KilledBySignal(SIGBUS), "");
  EXPECT_EXIT(fault_with([](int /*signal*/) { _exit(7); }), ::testing::ExitedWithCode(7), "");
}

TEST(Mounts, AReadOnlyMountOfAWritableFileSystemDoesNotCount) {
  const auto is_read_only = [](unsigned minor) {
    std::istringstream mountinfo(
        "30 1 8:1 /srv/my\\040models /models ro,relatime shared:1 - ext4 /dev/sda1 rw,errors=remount-ro\n"
        "31 1 8:2 / /usr ro,relatime - ext4 /dev/sda2 ro,data=ordered\n"
        "32 1 8:3 / /opt ro - squashfs /dev/sda3 ro\n");
    return is_read_only_everywhere(makedev(8, minor), mountinfo);
  };
  EXPECT_FALSE(is_read_only(1));
  EXPECT_TRUE(is_read_only(2));
  EXPECT_TRUE(is_read_only(3));
  EXPECT_FALSE(is_read_only(4));
}

}  // namespace
}  // namespace tercel::testing
