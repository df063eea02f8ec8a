#pragma once

#include <filesystem>
#include <string>

namespace tercel {

/// `folder / name` for a relative name. That operator, in libstdc++ 12, frees a stray pointer if memory runs out as it
/// appends to a path that ends in '/'.
inline std::filesystem::path path_in(const std::filesystem::path& folder, const std::string& name) {
  const std::string& start = folder.native();
  return start + (start.empty() || start.ends_with('/') ? "" : "/") + name;
}

}  // namespace tercel
