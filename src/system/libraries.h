#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tercel {

#if defined(_WIN32)
inline constexpr std::string_view kLibraryExtension = ".dll";
inline constexpr const char* kOpenClLoader = "OpenCL.dll";
#elif defined(__APPLE__)
inline constexpr std::string_view kLibraryExtension = ".dylib";
inline constexpr const char* kOpenClLoader = "/System/Library/Frameworks/OpenCL.framework/OpenCL";
#else
inline constexpr std::string_view kLibraryExtension = ".so";
inline constexpr const char* kOpenClLoader = "libOpenCL.so.1";
#endif

/// A library that stays loaded until the process ends.
class SharedLibrary {
 public:
  /// A name without a folder is looked for where the system looks. Its symbols are bound lazily, where they can be.
  /// Empty on failure, and `failure` then says why.
  static std::optional<SharedLibrary> open(const std::filesystem::path& name, std::string& failure);

  /// The program, with all that it has linked.
  static SharedLibrary of_program();

  /// The file that holds this code, if that is known.
  static std::optional<std::filesystem::path> own_path();

  /// Null if there is no such symbol.
  void* find(const char* symbol) const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace tercel
