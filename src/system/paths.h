#pragma once

// Tercel's strings are UTF-8. On Windows a path is UTF-16, and `std::filesystem::path` would convert a plain string by
// the program's code page, which may lack its letters. Elsewhere a path is bytes, and these functions only copy them.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tercel {

inline std::filesystem::path path_from_utf8(std::string_view text) {
#ifdef _WIN32
  return std::u8string(text.begin(), text.end());
#else
  return text;
#endif
}

inline std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

/// `folder / name` for a relative name. That operator, in libstdc++ 12, frees a stray pointer if memory runs out as it
/// appends to a path that ends in '/'.
inline std::filesystem::path path_in(const std::filesystem::path& folder, const std::string& name) {
  std::filesystem::path::string_type joined = folder.native();
  if (folder.has_filename()) {
    joined += std::filesystem::path::preferred_separator;
  }
  return joined + path_from_utf8(name).native();
}

/// Between the folders of a list such as PATH.
#ifdef _WIN32
inline constexpr char kPathListSeparator = ';';
#else
inline constexpr char kPathListSeparator = ':';
#endif

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Where this user's programs keep what they can make again. It may not exist yet.
std::optional<std::filesystem::path> user_cache_folder();

bool may_write_to(const std::filesystem::path& folder);

}  // namespace tercel
