#include "system/command.h"

#include <clocale>
#include <fstream>

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tercel {

void use_utf8_streams() {
#ifdef __GLIBC__
  // A static program could load the locale of another glibc, and crash. See cli/libarchive_on_glibc.cpp.
  if (getauxval(AT_BASE) == 0) {
    return;
  }
#endif
  std::setlocale(LC_CTYPE, "C.UTF-8");
}

// From /proc, since getrusage also counts what the parent process held before it started this one.
size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

bool exchange_files(const char* first, const char* second) {
  constexpr unsigned kRenameExchange = 2;  // musl has neither this nor the function.
  return syscall(SYS_renameat2, AT_FDCWD, first, AT_FDCWD, second, kRenameExchange) == 0;
}

}  // namespace tercel
