// xxHash chooses its vectors when it is compiled, so this file is compiled alone, for AVX2. It uses no inline function
// of C++, of which the linker might keep this copy for the whole library.

#include "core/checksum_avx2.h"

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 4096  // A core's own prefetcher stops at the end of a page.
#include <xxhash.h>

namespace tercel {

uint64_t checksum_with_avx2(const void* bytes, size_t count) {
  return XXH3_64bits(bytes, count);
}

}  // namespace tercel
