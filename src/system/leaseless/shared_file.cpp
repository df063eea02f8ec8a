// For the systems that map a file only where nobody can write to it, so that its protection never lapses.

#include "system/shared_file.h"

#include <stdexcept>

namespace tercel {

bool SharedFile::fetch(std::span<const std::byte> /*part*/) const {
  return true;
}

bool SharedFile::is_intact() const {
  return true;
}

bool SharedFile::map_again() {
  return true;
}

std::span<std::byte> SharedFile::make_private() {
  throw std::logic_error("a mapping whose protection never lapses is never made private");
}

}  // namespace tercel
