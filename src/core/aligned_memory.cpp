#include "core/aligned_memory.h"

#include <new>

namespace tercel {

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  static constexpr std::align_val_t kAlignment{kCacheLine};
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* memory) { ::operator delete(memory, kAlignment); }};
}

}  // namespace tercel
