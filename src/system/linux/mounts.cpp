#include "system/linux/mounts.h"

#include <sstream>
#include <string>

#include <sys/sysmacros.h>

namespace tercel {

bool is_read_only_everywhere(dev_t file_system, std::istream& mountinfo) {
  const std::string wanted = std::to_string(major(file_system)) + ":" + std::to_string(minor(file_system));
  for (std::string line; std::getline(mountinfo, line);) {
    // The third field is the device, and the last has the file system's own options, which start with "ro" or "rw".
    std::string mount;
    std::string parent;
    std::string device;
    std::istringstream(line) >> mount >> parent >> device;
    if (device == wanted) {
      return (line.substr(line.rfind(' ') + 1) + ",").starts_with("ro,");
    }
  }
  return false;
}

}  // namespace tercel
