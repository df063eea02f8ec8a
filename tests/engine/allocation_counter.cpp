#include "engine/allocation_counter.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> total_calls = 0;
std::atomic<size_t> total_bytes = 0;

void* allocate(size_t bytes, size_t alignment) noexcept {
  total_calls.fetch_add(1, std::memory_order_relaxed);
  total_bytes.fetch_add(bytes, std::memory_order_relaxed);
  void* memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) == 0 ? memory : nullptr;
}

}  // namespace

// The array forms call these.
void* operator new(size_t bytes, std::align_val_t alignment) {
  void* memory = allocate(bytes, static_cast<size_t>(alignment));
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(size_t bytes) {
  return operator new (bytes, std::align_val_t{1});
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes, 1);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace tercel::testing {

AllocationCounter::AllocationCounter() : calls_before_(total_calls), bytes_before_(total_bytes) {}

size_t AllocationCounter::calls() const {
  return total_calls - calls_before_;
}

size_t AllocationCounter::bytes() const {
  return total_bytes - bytes_before_;
}

}  // namespace tercel::testing
