#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/error.h"

namespace tercel::cli {

/// Throws an error about the command's arguments or the files that they name.
[[noreturn]] void refuse(const std::string& message);

/// Throws "path: cannot <action>: <errno's description>".
[[noreturn]] void throw_file_error(const std::filesystem::path& path, std::string_view action);

/// Runs `action`, and puts `place` before the message of any error but a file's, which has its own.
template <typename Action>
auto at_place(const std::string& place, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.kind() == ErrorKind::File ? error : Error(error.kind(), place + ": " + error.what());
  }
}

std::string quote(std::string_view name);

/// As in "it is empty" or "it begins with '<html>'", of a file that is not of the kind expected.
std::string describe_start(std::string_view start);

/// From the last dot of the file's name, in lower case.
std::string extension_of(const std::filesystem::path& path);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// As in "6.3 MiB".
std::string format_bytes(size_t bytes);

/// Writes one line to standard error.
void tell(std::string_view message);

/// Writes one line to standard output, made safe for a terminal.
void print_line(std::string_view line);

using Table = std::vector<std::vector<std::string>>;

/// Prints the title, then the rows, indented and with their columns aligned. Prints nothing if there are no rows.
void print_table(std::string_view title, const Table& rows);

}  // namespace tercel::cli
