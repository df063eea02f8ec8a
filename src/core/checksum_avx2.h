#pragma once

#include <cstddef>
#include <cstdint>

namespace tercel {

/// `checksum_of`, for an x86-64 processor that has AVX2. It is three times as fast as with SSE2, and keeps up with
/// memory.
uint64_t checksum_with_avx2(const void* bytes, size_t count);

}  // namespace tercel
