#include "system/command.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include <sys/stat.h>
#include <unistd.h>

namespace tercel {
namespace {

constexpr mode_t kAllPermissions = 0777;
constexpr mode_t kNewFilePermissions = 0666;

void (*termination_handler)(bool) = nullptr;

void end_by_signal(int number) {
  termination_handler(number == SIGPIPE);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

mode_t permissions_for(const std::string& target) {
  struct stat existing {};
  if (stat(target.c_str(), &existing) == 0) {
    return existing.st_mode & kAllPermissions;
  }
  const mode_t mask = umask(0);
  umask(mask);
  return kNewFilePermissions & ~mask;
}

}  // namespace

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0;
}

void call_before_termination(void (*handler)(bool reader_left)) {
  termination_handler = handler;
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    if (std::signal(number, end_by_signal) == SIG_IGN) {
      std::signal(number, SIG_IGN);  // As under nohup.
    }
  }
}

bool is_regular_file_or_absent(const std::string& path) {
  struct stat existing {};
  return stat(path.c_str(), &existing) == 0 ? S_ISREG(existing.st_mode) : errno == ENOENT;
}

std::FILE* create_file_beside(const std::string& target, std::string& name) {
  std::string hidden = std::filesystem::path(target).parent_path() / ".tercel-XXXXXX";
  const int descriptor = mkstemp(hidden.data());
  if (descriptor < 0) {
    return nullptr;
  }
  name = std::move(hidden);
  return fchmod(descriptor, permissions_for(target)) == 0 ? fdopen(descriptor, "wb") : nullptr;
}

bool sync_to_disk(std::FILE* stream) {
  return fsync(fileno(stream)) == 0;
}

bool create_folder(const std::string& path) {
  return mkdir(path.c_str(), kAllPermissions) == 0;
}

bool path_exists(const char* path) {
  return access(path, F_OK) == 0;
}

bool replace_file(const char* from, const char* to) {
  return std::rename(from, to) == 0;
}

void remove_file(const char* path) {
  unlink(path);
}

void remove_empty_folder(const char* path) {
  rmdir(path);
}

}  // namespace tercel
