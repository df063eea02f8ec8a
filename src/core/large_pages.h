#pragma once

#include <cstddef>
#include <memory>

#include "tercel/sdk/tensor_handle.h"

namespace tercel {

/// Uninitialised bytes on the host that will be read in every run, such as weights or an arena. Those that one thread
/// asks for lie together, on transparent huge pages where the system has them, which spares a run thousands of
/// TLB misses. Throws as `allocate_aligned` does.
std::unique_ptr<ITensorHandle> allocate_on_large_pages(size_t bytes);

}  // namespace tercel
