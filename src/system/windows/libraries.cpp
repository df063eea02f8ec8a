#include "system/libraries.h"

#include <windows.h>

#include "system/windows/last_error.h"

namespace tercel {

std::optional<SharedLibrary> SharedLibrary::open(const std::filesystem::path& name, std::string& failure) {
  // Never from the working folder, where anyone may have left a library of that name.
  const bool has_folder = name.has_parent_path();
  const DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (has_folder ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  std::filesystem::path path = has_folder ? std::filesystem::absolute(name) : name;
  if (HMODULE handle = LoadLibraryExW(path.make_preferred().c_str(), nullptr, places)) {
    return SharedLibrary(handle);
  }
  failure = last_error_text();
  failure = to_utf8(name) + ": " + failure;
  return std::nullopt;
}

SharedLibrary SharedLibrary::of_program() {
  return SharedLibrary(GetModuleHandleW(nullptr));
}

std::optional<std::filesystem::path> SharedLibrary::own_path() {
  constexpr DWORD kLongestPath = 32'768;
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&own_path), &library);
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(library, path.data(), kLongestPath));
  return path.empty() ? std::nullopt : std::optional(path);
}

void* SharedLibrary::find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

}  // namespace tercel
