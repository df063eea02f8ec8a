#include "system/paths.h"

#include <windows.h>

namespace tercel {

std::string environment_variable(const char* name) {
  const std::filesystem::path wide_name = path_from_utf8(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return to_utf8(value);
}

std::optional<std::filesystem::path> user_cache_folder() {
  const std::filesystem::path folder = path_from_utf8(environment_variable("LOCALAPPDATA"));
  return folder.is_absolute() ? std::optional(folder) : std::nullopt;
}

bool may_write_to(const std::filesystem::path& folder) {
  HANDLE handle = CreateFileW(folder.c_str(), FILE_ADD_FILE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  return handle != INVALID_HANDLE_VALUE && CloseHandle(handle) != FALSE;
}

}  // namespace tercel
