#pragma once

// Tercel for C99 and for bindings.
//
// A call that fails returns its status, leaves its text for tercel_last_error, and changes nothing, except that it sets
// a handle that it would have made to null, and that a run may have written to its outputs. No pointer may be null
// unless its comment says so, but every `free` function takes null. Handles may be freed in any order, once no call is
// using them. Many threads may use one handle at once, except to change options or tensors.

#include <stddef.h>
#include <stdint.h>

#include "tercel/export.h"
#include "tercel/version.h"

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using)

/// Later releases may add errors.
typedef int32_t TercelStatus;
enum {
  TERCEL_OK = 0,
  TERCEL_ERROR_FILE = 1,              ///< A file is missing or cannot be read.
  TERCEL_ERROR_INVALID_MODEL = 2,     ///< The model is damaged, or inconsistent with these input shapes.
  TERCEL_ERROR_UNSUPPORTED = 3,       ///< The model needs something that Tercel or the chosen backends lack.
  TERCEL_ERROR_INVALID_ARGUMENT = 4,  ///< A pointer, an option or a tensor is wrong.
  TERCEL_ERROR_MEMORY_LIMIT = 5,      ///< The run would pass the option "memory_limit".
  TERCEL_ERROR_CANCELLED = 6,         ///< The run's TercelStop was requested.
  TERCEL_ERROR_INTERNAL = 7,          ///< A fault in Tercel or a backend.
  TERCEL_ERROR_DEVICE = 8,            ///< A GPU or its driver is missing, lacks the memory, or cannot build a program.
  TERCEL_ERROR_OUT_OF_MEMORY = 9
};

typedef int32_t TercelType;
enum {
  TERCEL_FLOAT32 = 0,
  TERCEL_FLOAT16 = 1,
  TERCEL_BFLOAT16 = 2,
  TERCEL_FLOAT64 = 3,
  TERCEL_INT8 = 4,
  TERCEL_UINT8 = 5,
  TERCEL_INT16 = 6,
  TERCEL_UINT16 = 7,
  TERCEL_INT32 = 8,
  TERCEL_UINT32 = 9,
  TERCEL_INT64 = 10,
  TERCEL_UINT64 = 11,
  TERCEL_BOOL = 12,  ///< One byte, 0 or 1.
  TERCEL_STRING = 13,
  TERCEL_FLOAT8_E4M3FN = 14,  ///< This and the others of 8 bits or fewer have one element in the low bits of each byte.
  TERCEL_FLOAT8_E4M3FNUZ = 15,
  TERCEL_FLOAT8_E5M2 = 16,
  TERCEL_FLOAT8_E5M2FNUZ = 17,
  TERCEL_FLOAT8_E8M0 = 18,
  TERCEL_FLOAT6_E2M3 = 19,
  TERCEL_FLOAT6_E3M2 = 20,
  TERCEL_FLOAT4_E2M1 = 21,
  TERCEL_INT4 = 22,
  TERCEL_UINT4 = 23,
  TERCEL_INT2 = 24,
  TERCEL_UINT2 = 25,
  TERCEL_SEQUENCE = 26,
  TERCEL_MAP = 27
};

/// What an input or an output is, if it is more than one tensor.
typedef int32_t TercelContainer;
enum {
  TERCEL_CONTAINER_NONE = 0,
  TERCEL_CONTAINER_SEQUENCE = 1,
  TERCEL_CONTAINER_MAP = 2,
  TERCEL_CONTAINER_SEQUENCE_OF_MAPS = 3
};

/// One of a model's lists of tensors. An optional input has a value in the file, which a run may replace.
typedef int32_t TercelRole;
enum { TERCEL_INPUT = 0, TERCEL_OUTPUT = 1, TERCEL_OPTIONAL_INPUT = 2 };

enum { TERCEL_FREE_AXIS = -1, TERCEL_UNKNOWN_RANK = -1 };

typedef struct TercelModel TercelModel;
typedef struct TercelOptions TercelOptions;
typedef struct TercelSession TercelSession;
typedef struct TercelTensors TercelTensors;  ///< Dense, row-major arrays, by name.
typedef struct TercelStop TercelStop;

/// `message` lasts until the function returns. It may be called from any thread that uses the session.
typedef void (*TercelLog)(void* context, const char* message);

// NOLINTEND(modernize-use-using)

/// The library's release. TERCEL_VERSION is the headers'.
TERCEL_API const char* tercel_version(void);

/// Why this thread's last failed call failed, or "". It is safe to print, and lasts until the thread's next failure.
TERCEL_API const char* tercel_last_error(void);

// Models. The text and arrays that these give last as long as the handle.

/// Reads an .onnx or .tflite file. The model stays the one that was loaded, whatever happens to the file.
TERCEL_API TercelStatus tercel_model_load(const char* path, TercelModel** model);

/// Copies `bytes`.
TERCEL_API TercelStatus tercel_model_from_bytes(const void* bytes, size_t size, TercelModel** model);

TERCEL_API void tercel_model_free(TercelModel* model);

TERCEL_API TercelStatus tercel_model_count(const TercelModel* model, TercelRole role, size_t* count);

/// An input or output as the file declares it. `rank` may be TERCEL_UNKNOWN_RANK, and an extent TERCEL_FREE_AXIS. Pass
/// null for the results that you do not need.
TERCEL_API TercelStatus tercel_model_describe(const TercelModel* model, TercelRole role, size_t index,
                                              const char** name, TercelType* type, const int64_t** shape, int* rank);

/// In a container, `tercel_model_describe` gives the type and the shape of the tensors or of the maps' values. An
/// optional output that is empty is left out of a run's results. Pass null for the results that you do not need.
TERCEL_API TercelStatus tercel_model_container(const TercelModel* model, TercelRole role, size_t index,
                                               TercelContainer* container, TercelType* key_type, int* is_optional);

/// "" where the file gives none.
TERCEL_API TercelStatus tercel_model_axis_name(const TercelModel* model, TercelRole role, size_t index, int axis,
                                               const char** name);

/// real = scale * (integer - zero_point). `count` is 0 if the tensor is not quantized, 1 if it has one scale, and
/// otherwise the extent of `axis`. Pass null for the results that you do not need.
TERCEL_API TercelStatus tercel_model_quantization(const TercelModel* model, TercelRole role, size_t index,
                                                  const float** scales, const int32_t** zero_points, size_t* count,
                                                  int* axis);

/// Sets `value` to null if the file has no such key. A value ends in a zero byte, which `size` does not count, and may
/// hold others. `size` may be null.
TERCEL_API TercelStatus tercel_model_metadata(const TercelModel* model, const char* key, const char** value,
                                              size_t* size);

/// One of the key-value caches that Tercel has found: an output, and the input that it updates, as the option "carry"
/// takes them. Both are null once `index` has passed the last.
TERCEL_API TercelStatus tercel_model_cache(const TercelModel* model, size_t index, const char** output,
                                           const char** input);

/// The key of one of a TFLite file's signatures, or null once `index` has passed the last.
TERCEL_API TercelStatus tercel_model_signature_key(const TercelModel* model, size_t index, const char** key);

/// The model that a signature describes, with its names for the inputs and outputs. It shares the weights of `model`.
TERCEL_API TercelStatus tercel_model_signature(const TercelModel* model, const char* key, TercelModel** signature);

// Options.

TERCEL_API TercelStatus tercel_options_create(TercelOptions** options);
TERCEL_API void tercel_options_free(TercelOptions* options);

/// Sets a field of SessionOptions (session.h) by its name, as in "threads" = "4", "strict" = "true",
/// "backends" = "opencl,cpu", "precision" = "float16", "device.name" = "gpu" or "methods" = "Conv=indirect_gemm".
/// Lists are separated by commas. The error for an unknown key lists the keys.
TERCEL_API TercelStatus tercel_options_set(TercelOptions* options, const char* key, const char* value);

/// Warnings go to `log`, or to standard error if it is null. `context` is only passed on.
TERCEL_API TercelStatus tercel_options_set_log(TercelOptions* options, TercelLog log, void* context);

// Tensors.

TERCEL_API TercelStatus tercel_tensors_create(TercelTensors** tensors);
TERCEL_API void tercel_tensors_free(TercelTensors* tensors);

/// Adds or replaces the tensor `name`, in the caller's buffer of `size` bytes, which may be larger than the tensor and
/// must last through the runs that use it. `shape` may be null if `rank` is 0, and `data` if the tensor is empty.
TERCEL_API TercelStatus tercel_tensors_borrow(TercelTensors* tensors, const char* name, TercelType type,
                                              const int64_t* shape, int rank, void* data, size_t size);

/// The same for a tensor that can only be an input.
TERCEL_API TercelStatus tercel_tensors_borrow_const(TercelTensors* tensors, const char* name, TercelType type,
                                                    const int64_t* shape, int rank, const void* data, size_t size);

/// `size` is in bytes. The pointers last until `tensors` is changed or freed. Pass null for the results that you do not
/// need. Strings, sequences and maps have no `data`.
TERCEL_API TercelStatus tercel_tensors_get(const TercelTensors* tensors, const char* name, TercelType* type,
                                           const int64_t** shape, int* rank, const void** data, size_t* size);

/// Sets `name` to null once `index` has passed the last tensor.
TERCEL_API TercelStatus tercel_tensors_name(const TercelTensors* tensors, size_t index, const char** name);

/// Adds or replaces a tensor of strings, which it copies. `sizes` are in bytes, or null if each string ends in a zero.
TERCEL_API TercelStatus tercel_tensors_set_strings(TercelTensors* tensors, const char* name, const int64_t* shape,
                                                   int rank, const char* const* strings, const size_t* sizes);

/// One element of a tensor of strings. It ends in a zero byte, which `size` does not count. `size` may be null.
TERCEL_API TercelStatus tercel_tensors_get_string(const TercelTensors* tensors, const char* name, size_t index,
                                                  const char** string, size_t* size);

/// Adds or replaces a TERCEL_SEQUENCE of all the tensors in `parts`, in the order that they were added; or a TERCEL_MAP
/// from its vector "keys" to its vector "values". What they borrow must last through the runs that use it.
TERCEL_API TercelStatus tercel_tensors_set_parts(TercelTensors* tensors, const char* name, TercelType type,
                                                 const TercelTensors* parts);

/// The reverse: a sequence's items, named "0", "1" and so on; or a map's "keys" and "values". Free `parts` in any
/// order.
TERCEL_API TercelStatus tercel_tensors_get_parts(const TercelTensors* tensors, const char* name, TercelTensors** parts);

// Cancelling.

TERCEL_API TercelStatus tercel_stop_create(TercelStop** stop);
TERCEL_API void tercel_stop_free(TercelStop* stop);

/// From any thread: cancels the runs that were given `stop`, and all later ones. Their sessions stay usable.
TERCEL_API TercelStatus tercel_stop_request(TercelStop* stop);

// Sessions.

/// `options` may be null.
TERCEL_API TercelStatus tercel_session_create(const TercelModel* model, const TercelOptions* options,
                                              TercelSession** session);

/// A session for one of the model's signatures, which shares the options, state and memory limit of `session`.
TERCEL_API TercelStatus tercel_session_signature(const TercelSession* session, const char* key,
                                                 TercelSession** signature);

TERCEL_API void tercel_session_free(TercelSession* session);

/// Plans, packs weights and allocates for the shapes of `inputs`, so that the first run need not. It reads no values.
TERCEL_API TercelStatus tercel_session_prepare(const TercelSession* session, const TercelTensors* inputs);

/// Saves the weights as they are packed for the shapes of `inputs`, and a device's programs and tuning, in the folder
/// that the option "device.cache_folder" names. Later sessions with that folder start without packing. The model is run
/// once on `inputs`, with zeros for those left out. `inputs` may be null if no input has a free axis.
TERCEL_API TercelStatus tercel_session_save_prepared(const TercelSession* session, const TercelTensors* inputs);

/// Gives every output, whatever its shape turns out to be, in memory that `outputs` owns. `stop` may be null.
TERCEL_API TercelStatus tercel_session_run(const TercelSession* session, const TercelTensors* inputs,
                                           const TercelStop* stop, TercelTensors** outputs);

/// Writes straight into `outputs`: any of the model's, each of its exact type and shape. With shapes seen before and
/// inputs of the exact types, this allocates nothing. `stop` may be null.
TERCEL_API TercelStatus tercel_session_run_into(const TercelSession* session, const TercelTensors* inputs,
                                                const TercelStop* stop, const TercelTensors* outputs);

/// For a model that keeps state between runs: makes the next run start as the session's first did.
TERCEL_API TercelStatus tercel_session_reset_state(const TercelSession* session);

#ifdef __cplusplus
}
#endif
