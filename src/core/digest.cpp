#include "core/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/checksum_avx2.h"

namespace tercel {

uint64_t checksum_of(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    return checksum_with_avx2(bytes.data(), bytes.size());
  }
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

Digest digest_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

}  // namespace tercel
