#pragma once

#include <istream>

#include <sys/types.h>

namespace tercel {

/// Whether a file system is read-only itself, by the text of /proc/self/mountinfo. A read-only mount does not show
/// that: a container's volume is often one, while its host goes on writing through another.
bool is_read_only_everywhere(dev_t file_system, std::istream& mountinfo);

}  // namespace tercel
