#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// minizip writes the archives but does not read them: in Debian 12's, version 1.1, zip64 sizes and offsets are misread
// on 64-bit machines, and NumPy uses them from 2 GiB on.
namespace tercel::cli {

struct ZipMember {
  std::string_view name;
  std::string_view stored;  ///< Its bytes as the archive holds them.
  uint64_t size = 0;
  uint64_t method = 0;
  uint64_t checksum = 0;
};

/// The members, which point into `archive`. Throws if it is truncated or damaged.
std::vector<ZipMember> list_members(std::string_view archive);

/// Throws unless the contents match the member's size and checksum.
std::string extract(const ZipMember& member);

}  // namespace tercel::cli
