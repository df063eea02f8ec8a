#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "drop_ins/onnxruntime/abi.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  int allocator_type = 0;
  int device_id = 0;
  int memory_type = 0;

  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace tercel::ort {

const OrtMemoryInfo& host_memory();

/// Throws unless the processor can address such memory.
void check_is_host(const OrtMemoryInfo& info);

struct ReturnTo {
  OrtAllocator* allocator;

  void operator()(void* memory) const { allocator->free(allocator, memory); }
};

/// Memory from the caller's allocator, until it is released to the caller.
template <typename T>
using Allocated = std::unique_ptr<T[], ReturnTo>;

/// Null for no bytes.
void* allocate_bytes(OrtAllocator& allocator, size_t bytes);

template <typename T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {&allocator}};
}

/// With a null character at its end.
Allocated<char> allocate_text(OrtAllocator& allocator, std::string_view text);

}  // namespace tercel::ort
