#include "drop_ins/onnxruntime/memory.h"

#include <new>

#include "drop_ins/onnxruntime/entry.h"

struct OrtArenaCfg {};

namespace tercel::ort {
namespace {

constexpr std::align_val_t kAlignment{64};

void* allocate_on_host(OrtAllocator* /*self*/, size_t bytes) {
  return bytes != 0 ? operator new(bytes, kAlignment, std::nothrow) : nullptr;
}

// It has the fields of API 18, which added `reserve`.
OrtAllocator host_allocator{.version = 18,
                            .allocate = allocate_on_host,
                            .free = [](OrtAllocator*, void* memory) { operator delete(memory, kAlignment); },
                            .info = [](const OrtAllocator*) { return &host_memory(); },
                            .reserve = allocate_on_host};

/// ONNX Runtime names pinned host memory after its provider, as in "CudaPinned".
bool is_host(const OrtMemoryInfo& info) {
  return info.name == "Cpu" || info.name.ends_with("Pinned");
}

}  // namespace

const OrtMemoryInfo& host_memory() {
  static const OrtMemoryInfo kHost;
  return kHost;
}

void check_is_host(const OrtMemoryInfo& info) {
  if (!is_host(info)) {
    unsupported("the memory {} is a device's, and Tercel's libonnxruntime takes only 'Cpu'", quote(info.name));
  }
}

void* allocate_bytes(OrtAllocator& allocator, size_t bytes) {
  void* memory = bytes != 0 ? allocator.allocate(&allocator, bytes) : nullptr;
  if (memory == nullptr && bytes != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

Allocated<char> allocate_text(OrtAllocator& allocator, std::string_view text) {
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  *std::ranges::copy(text, copy.get()).out = '\0';
  return copy;
}

std::vector<Entry> memory_entries() {
  using Info = OrtMemoryInfo;
  return {
      entry<"CreateMemoryInfo">([](std::string_view name, int allocator_type, int id, int memory_type, Info*& made) {
        made = new Info{std::string(name), allocator_type, id, memory_type};
      }),
      entry<"CreateCpuMemoryInfo">([](int allocator_type, int memory_type, Info*& made) {
        made = new Info{.allocator_type = allocator_type, .memory_type = memory_type};
      }),
      release_entry<"ReleaseMemoryInfo", Info>(),
      entry<"CompareMemoryInfo">([](const Info& one, const Info& other, int& order) { order = one == other ? 0 : -1; }),
      entry<"MemoryInfoGetName">([](const Info& info, const char*& name) { name = info.name.c_str(); }),
      entry<"MemoryInfoGetId">([](const Info& info, int& id) { id = info.device_id; }),
      entry<"MemoryInfoGetMemType">([](const Info& info, int& type) { type = info.memory_type; }),
      entry<"MemoryInfoGetType">([](const Info& info, int& type) { type = info.allocator_type; }),
      plain_entry<"MemoryInfoGetDeviceType">([](const Info* info, int* is_gpu) {
        if (info != nullptr && is_gpu != nullptr) {
          *is_gpu = is_host(*info) ? 0 : 1;
        }
      }),
      plain_entry<"MemoryInfoGetDeviceMemType">([](const Info*) { return 0; }),  // The default kind.
      plain_entry<"MemoryInfoGetVendorId">([](const Info*) { return 0U; }),

      // There is one allocator, so a value may outlive the handle that it was made with.
      entry<"GetAllocatorWithDefaultOptions">([](OrtAllocator*& allocator) { allocator = &host_allocator; }),
      entry<"CreateAllocator">([](const OrtSession&, const Info& info, OrtAllocator*& allocator) {
        check_is_host(info);
        allocator = &host_allocator;
      }),
      entry<"AllocatorAlloc">(
          [](OrtAllocator& allocator, size_t bytes, void*& memory) { memory = allocate_bytes(allocator, bytes); }),
      entry<"AllocatorFree">([](OrtAllocator& allocator, void* memory) { allocator.free(&allocator, memory); }),
      entry<"AllocatorGetInfo">(
          [](const OrtAllocator& allocator, const Info*& info) { info = allocator.info(&allocator); }),

      // A session plans its own arena.
      entry<"CreateArenaCfg">([](size_t, int, int, int, OrtArenaCfg*& made) { made = new OrtArenaCfg(); }),
      entry<"CreateArenaCfgV2">(
          [](const char* const*, const size_t*, size_t, OrtArenaCfg*& made) { made = new OrtArenaCfg(); }),
      release_entry<"ReleaseArenaCfg", OrtArenaCfg>(),
      entry<"CreateAndRegisterAllocator">(
          [](const OrtEnv&, const Info& info, const OrtArenaCfg*) { check_is_host(info); }),
  };
}

}  // namespace tercel::ort
