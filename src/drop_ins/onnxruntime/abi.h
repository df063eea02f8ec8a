#pragma once

// The types of ONNX Runtime's C API whose values or layout a caller can see. All its other types are handles.

#include <cstddef>
#include <cstdint>

enum class OrtErrorCode : int {
  Ok = 0,
  Fail = 1,
  InvalidArgument = 2,
  NoSuchFile = 3,
  NotImplemented = 9,
  InvalidGraph = 10,
  ProviderFailed = 11,
  LoadCancelled = 12,
};

enum class OrtValueKind : int { Unknown = 0, Tensor = 1, Sequence = 2, Map = 3, Optional = 6 };

/// The number of a TensorProto.DataType.
using OrtElementType = int;

inline constexpr int kOrtWarningSeverity = 2;

struct OrtEnv;
struct OrtSession;
struct OrtStatus;
struct OrtMemoryInfo;
struct OrtValue;

struct OrtAllocator {
  uint32_t version;  ///< Of the API that its maker knew, which says how many of the later fields it has.
  void* (*allocate)(OrtAllocator* self, size_t bytes);
  void (*free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*info)(const OrtAllocator* self);
  void* (*reserve)(OrtAllocator* self, size_t bytes);
  void* optional_functions[8];
};

using OrtLoggingFunction = void (*)(void* user_data, int severity, const char* category, const char* log_id,
                                    const char* code_location, const char* message);
using OrtRunCallback = void (*)(void* user_data, OrtValue** outputs, size_t count, OrtStatus* status);

/// One slot of the table. Each has a type of its own.
using OrtEntry = void (*)();

struct OrtApiBase {
  const OrtEntry* (*get_api)(uint32_t version);
  const char* (*get_version_string)();
};
