#pragma once

// What only the `tercel` command asks of the system. It runs with UTF-8 as its code page on Windows too, so paths are
// plain strings here. A function that fails sets `errno`.

#include <cstddef>
#include <cstdio>
#include <string>

namespace tercel {

/// Makes the standard streams pass bytes unchanged, and the C library and the terminal take text as UTF-8.
void use_utf8_streams();

bool is_terminal(std::FILE* stream);

/// The most memory that this process has held.
size_t peak_resident_bytes();

/// Calls `handler`, on any thread, when the process is told to end, and then lets it end. `reader_left` says that the
/// cause is a pipe with no reader. Also makes a write past the limit on file sizes fail like any other.
void call_before_termination(void (*handler)(bool reader_left));

/// False for a device such as /dev/null, for a folder, and for a path that cannot be examined.
bool is_regular_file_or_absent(const std::string& path);

/// Creates a hidden file in the folder of `target`, with its permissions or else those of any new file. `name` is set
/// once the file exists. Null on failure.
std::FILE* create_file_beside(const std::string& target, std::string& name);

/// Returns once the stream's bytes are on the disk.
bool sync_to_disk(std::FILE* stream);

bool create_folder(const std::string& path);

// These are safe in a signal handler.

bool path_exists(const char* path);
bool replace_file(const char* from, const char* to);

/// Atomically. Not every file system can.
bool exchange_files(const char* first, const char* second);

void remove_file(const char* path);
void remove_empty_folder(const char* path);

}  // namespace tercel
