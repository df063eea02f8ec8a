#include "system/command.h"

#include <clocale>

#include <sys/resource.h>

namespace tercel {

void use_utf8_streams() {
  std::setlocale(LC_CTYPE, "UTF-8");
}

size_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss);  // In bytes here, unlike on Linux.
}

bool exchange_files(const char* first, const char* second) {
  return renamex_np(first, second, RENAME_SWAP) == 0;
}

}  // namespace tercel
