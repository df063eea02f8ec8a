#pragma once

// Zip archives, through libarchive. Members' names are UTF-8.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "npy.h"

namespace tercel::cli {

/// Calls `visit` for each member of an archive, which may follow other data. Throws if the archive is truncated or
/// damaged, or if a member does not match its checksum, whether or not `visit` has read all of it.
void read_zip(std::string_view bytes,
              const std::function<void(const std::string& name, const ByteSource& contents)>& visit);

struct ZipMember {
  std::string name;
  std::function<void(const ByteSink&)> write;  ///< Called twice: first to count the bytes.
};

/// Without compression or dates, so equal members give equal archives. `sink` must not throw.
void write_zip(const ByteSink& sink, const std::vector<ZipMember>& members);

/// What read_zip calls a member of this name. libarchive joins letters with their accents (Unicode's form NFC), and
/// may turn backslashes into slashes.
std::string name_as_read(const std::string& name);

}  // namespace tercel::cli
