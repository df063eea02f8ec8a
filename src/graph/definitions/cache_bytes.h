#pragma once

#include <atomic>
#include <cstdint>

namespace tercel {

/// All that CacheUpdate workloads have written to their outputs in this process. Tests read it, to see that a cache
/// which grows in place is not copied.
inline constinit std::atomic<int64_t> cache_bytes_written{0};

}  // namespace tercel
