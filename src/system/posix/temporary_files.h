#pragma once

// The parts of `OpenFile` in which Linux and macOS differ.

#include <cstddef>

namespace tercel {

/// $TMPDIR, unless the program has more privilege than the user who set it. May be null.
const char* users_temporary_folder();

/// False if it is missing, or lies in memory.
bool is_on_disk(const char* folder);

/// Makes the file this long, with all its blocks.
bool allocate_disk_blocks(int descriptor, size_t bytes);

}  // namespace tercel
