#include "system/command.h"

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <filesystem>
#include <random>

#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#include <windows.h>
// It needs the types of <windows.h>.
#include <psapi.h>

namespace tercel {
namespace {

void (*termination_handler)(bool) = nullptr;

}  // namespace

void use_utf8_streams() {
  std::setlocale(LC_CTYPE, ".UTF8");
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    if (!is_terminal(stream)) {
      _setmode(_fileno(stream), _O_BINARY);
    }
  }
  static const UINT shells_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(nullptr);
    SetConsoleOutputCP(shells_code_page);
  });
}

// `_isatty` is true of NUL as well.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))), &mode) != FALSE;
}

size_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

void call_before_termination(void (*handler)(bool reader_left)) {
  termination_handler = handler;
  const auto on_event = [](DWORD /*event*/) -> BOOL {
    termination_handler(false);
    return FALSE;  // The next handler ends the process.
  };
  SetConsoleCtrlHandler(on_event, TRUE);
}

bool is_regular_file_or_absent(const std::string& path) {
  HANDLE file = CreateFileA(path.c_str(), 0, 0, nullptr, OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    return GetLastError() == ERROR_FILE_NOT_FOUND;
  }
  const bool is_regular = GetFileType(file) == FILE_TYPE_DISK;
  CloseHandle(file);
  return is_regular;
}

// It takes its permissions from the folder, as any new file does.
std::FILE* create_file_beside(const std::string& target, std::string& name) {
  const std::filesystem::path folder = std::filesystem::path(target).parent_path();
  std::string hidden = (folder / (".tercel-" + std::to_string(std::random_device()()))).string();
  // It may be deleted while it is open, which an interrupted command does.
  HANDLE file = CreateFileA(hidden.c_str(), GENERIC_WRITE, FILE_SHARE_DELETE, nullptr, CREATE_NEW, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    errno = GetLastError() == ERROR_DISK_FULL ? ENOSPC : EACCES;
    return nullptr;
  }
  name = std::move(hidden);
  return _fdopen(_open_osfhandle(reinterpret_cast<intptr_t>(file), _O_BINARY), "wb");
}

bool sync_to_disk(std::FILE* stream) {
  return _commit(_fileno(stream)) == 0;
}

bool create_folder(const std::string& path) {
  return _mkdir(path.c_str()) == 0;
}

bool path_exists(const char* path) {
  return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES;
}

bool replace_file(const char* from, const char* to) {
  errno = EACCES;  // Within one folder, it fails only for a target that is read-only or in use.
  return MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING) != FALSE;
}

bool exchange_files(const char* /*first*/, const char* /*second*/) {
  errno = ENOSYS;
  return false;
}

void remove_file(const char* path) {
  DeleteFileA(path);
}

void remove_empty_folder(const char* path) {
  RemoveDirectoryA(path);
}

}  // namespace tercel
