#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "tercel/error.h"
#include "tercel/shape.h"

namespace tercel {

std::string format_erased(fmt::string_view format, fmt::format_args arguments);

/// `fmt::format`, with the formatter compiled once and not in every file.
template <typename... Args>
std::string text(fmt::format_string<Args...> format, Args&&... arguments) {
  return format_erased(format, fmt::make_format_args(arguments...));
}

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(kind, format_erased(format, fmt::make_format_args(arguments...)));
}

/// The model, or its inputs' shapes or values, break a rule of the operator.
template <typename... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(ErrorKind::InvalidModel, format_erased(format, fmt::make_format_args(arguments...)));
}

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(ErrorKind::Unsupported, format_erased(format, fmt::make_format_args(arguments...)));
}

/// A name from a model or a caller, in quotes and safe to print.
std::string quote(std::string_view name);

/// As in "a, b, c".
template <typename Range, typename ToText>
std::string join(const Range& items, ToText to_text, std::string_view separator = ", ") {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined += std::exchange(before, separator);
    joined += to_text(item);
  }
  return joined;
}

}  // namespace tercel
