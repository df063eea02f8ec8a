#pragma once

#include <array>
#include <string>

#include <windows.h>

#include "system/paths.h"

namespace tercel {

/// The system's words for why this thread's last call failed, in UTF-8.
inline std::string last_error_text() {
  const DWORD code = GetLastError();
  std::array<wchar_t, 512> words{};
  const DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                                      words.data(), words.size(), nullptr);
  const std::string text = to_utf8(std::wstring(words.data(), length));
  return text.empty() ? "error " + std::to_string(code) : text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

}  // namespace tercel
