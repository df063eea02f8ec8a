#include "engine/allocation_counter.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include <malloc.h>

namespace {

std::atomic<size_t> total_calls = 0;
std::atomic<size_t> total_bytes = 0;
std::atomic<size_t> blocks_in_use = 0;
std::atomic<size_t> bytes_in_use = 0;
std::atomic<size_t> first_failure = 0;
std::atomic<size_t> end_of_failures = 0;

#ifdef _WIN32

// Its aligned blocks do not know their size unless they are told their alignment, so all have the largest.
constexpr size_t kAlignment = 64;

void* system_allocate(size_t bytes, size_t alignment) {
  return alignment <= kAlignment ? _aligned_malloc(bytes, kAlignment) : nullptr;
}

size_t system_size(void* memory) {
  return _aligned_msize(memory, kAlignment, 0);
}

void system_free(void* memory) {
  _aligned_free(memory);
}

#else

void* system_allocate(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) == 0 ? memory : nullptr;
}

size_t system_size(void* memory) {
  return malloc_usable_size(memory);
}

void system_free(void* memory) {
  std::free(memory);
}

#endif

void* allocate(size_t bytes, size_t alignment) noexcept {
  const size_t call = total_calls.fetch_add(1, std::memory_order_relaxed);
  total_bytes.fetch_add(bytes, std::memory_order_relaxed);
  const bool fails =
      call >= first_failure.load(std::memory_order_relaxed) && call < end_of_failures.load(std::memory_order_relaxed);
  void* memory = fails ? nullptr : system_allocate(bytes, alignment);
  if (memory == nullptr) {
    return nullptr;
  }
  blocks_in_use.fetch_add(1, std::memory_order_relaxed);
  bytes_in_use.fetch_add(system_size(memory), std::memory_order_relaxed);
  return memory;
}

void release(void* memory) noexcept {
  if (memory != nullptr) {
    blocks_in_use.fetch_sub(1, std::memory_order_relaxed);
    bytes_in_use.fetch_sub(system_size(memory), std::memory_order_relaxed);
    system_free(memory);
  }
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
  release(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  release(memory);
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}

void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}

namespace tercel::testing {

AllocationCounter::AllocationCounter() : calls_before_(total_calls), bytes_before_(total_bytes) {}

size_t AllocationCounter::calls() const {
  return total_calls - calls_before_;
}

size_t AllocationCounter::bytes() const {
  return total_bytes - bytes_before_;
}

HeapUse heap_use() {
  return {blocks_in_use, bytes_in_use};
}

void fail_allocations(size_t after, size_t count) {
  first_failure = total_calls + after;
  end_of_failures = first_failure + std::min(count, SIZE_MAX / 2);
}

}  // namespace tercel::testing
