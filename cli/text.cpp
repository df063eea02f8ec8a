#include "text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include <fmt/format.h>

namespace tercel::cli {

void refuse(const std::string& message) {
  throw Error(ErrorKind::InvalidArgument, message);
}

void throw_file_error(const std::filesystem::path& path, std::string_view action) {
  const std::string reason = std::strerror(errno);
  throw Error(ErrorKind::File, fmt::format("{}: cannot {}: {}", path.string(), action, reason));
}

std::string quote(std::string_view name) {
  return "'" + printable(name) + "'";
}

std::string describe_start(std::string_view start) {
  constexpr size_t kLongestQuote = 32;
  if (start.empty()) {
    return "it is empty";
  }
  if (start.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer, which `git lfs pull` replaces";
  }
  return "it begins with " + quote(start.substr(0, std::min(start.find('\n', 1), kLongestQuote)));
}

std::string extension_of(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name.substr(std::min(name.rfind('.'), name.size()));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string format_bytes(size_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) {
    amount /= 1024;
  }
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

void tell(std::string_view message) {
  std::fprintf(stderr, "tercel: %s\n", printable(message).c_str());
}

void print_line(std::string_view line) {
  std::puts(printable(line).c_str());
}

void print_table(std::string_view title, const Table& rows) {
  if (rows.empty()) {
    return;
  }
  // One very long name should not push every other row off the screen.
  constexpr size_t kWidestColumn = 48;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(printable(row[column]).size(), widths[column], kWidestColumn);
    }
  }
  print_line(title);
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:{}}", printable(row[column]), widths[column]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::puts(line.c_str());
  }
}

}  // namespace tercel::cli
