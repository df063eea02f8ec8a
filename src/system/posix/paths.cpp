#include "system/paths.h"

#include <cstdlib>

#include <unistd.h>

namespace tercel {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool may_write_to(const std::filesystem::path& folder) {
  return access(folder.c_str(), W_OK) == 0;
}

}  // namespace tercel
