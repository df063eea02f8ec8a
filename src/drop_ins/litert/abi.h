#pragma once

// The structs of LiteRT's C interface, as of release 2.4. Only their layout is fixed, so the fields are named in this
// project's style, and those that nothing here reads have plain pointer types. LiteRT adds fields only at the ends.

#include <cstddef>
#include <cstdint>
#include <span>

enum class TfLiteStatus : int { Ok = 0, Error = 1, DelegateError = 2, Cancelled = 8 };

enum class TfLiteType : int {
  None,
  Float32,
  Int32,
  UInt8,
  Int64,
  String,
  Bool,
  Int16,
  Complex64,
  Int8,
  Float16,
  Float64,
  Complex128,
  UInt64,
  Resource,
  Variant,
  UInt32,
  UInt16,
  Int4,
  BFloat16,
  Int2,
  UInt4,
};

/// A count, followed in memory by that many items. It comes from `malloc`.
template <typename T>
struct TfLiteArray {
  int size;
};

using TfLiteIntArray = TfLiteArray<int>;

/// None for a null array.
template <typename T>
std::span<const T> items_of(const TfLiteArray<T>* array) {
  return array == nullptr ? std::span<const T>() : std::span(reinterpret_cast<const T*>(array + 1), array->size);
}

struct TfLiteQuantizationParams {
  float scale;
  int32_t zero_point;
};

enum class TfLiteQuantizationType : int { None, Affine, Blockwise, MultiAxis, BlockwiseWithShape };

struct TfLiteAffineQuantization {
  TfLiteArray<float>* scales;
  TfLiteIntArray* zero_points;
  int32_t axis;
};

struct TfLiteBlockwiseQuantization {
  int32_t scales;  ///< A tensor's index, as is the next.
  int32_t zero_points;
  int32_t block_size;
  int32_t axis;
};

struct TfLiteBlockwiseQuantizationWithShape {
  TfLiteBlockwiseQuantization blocks;
  TfLiteIntArray* block_shape;
};

struct TfLiteDimensionMetadata {
  int format;
  int dense_size;
  TfLiteIntArray* segments;
  TfLiteIntArray* indices;
};

struct TfLiteSparsity {
  TfLiteIntArray* traversal_order;
  TfLiteIntArray* block_map;
  TfLiteDimensionMetadata* dimensions;
  int dimension_count;
};

enum class TfLiteAllocationType : int { None, ReadOnly, Arena, PersistentArena, Dynamic, PersistentReadOnly, Custom };

struct TfLiteDelegate;

struct TfLiteTensor {
  TfLiteType type;
  void* data;
  TfLiteIntArray* dims;
  TfLiteQuantizationParams params;
  TfLiteAllocationType allocation_type;
  size_t bytes;
  const void* allocation;  ///< The runtime's own.
  const char* name;
  TfLiteDelegate* delegate;
  int buffer_handle;
  bool data_is_stale;
  bool is_variable;
  TfLiteQuantizationType quantization_type;
  const void* quantization;
  TfLiteSparsity* sparsity;
  const TfLiteIntArray* dims_signature;
};

struct TfLiteNode {
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
  TfLiteIntArray* intermediates;
  TfLiteIntArray* temporaries;
  void* user_data;
  const void* builtin_data;
  const void* custom_options;
  int custom_options_size;
};

struct TfLiteContext;

struct TfLiteRegistration {
  void* (*init)(TfLiteContext* context, const char* buffer, size_t length);
  void (*free)(TfLiteContext* context, void* user_data);
  TfLiteStatus (*prepare)(TfLiteContext* context, TfLiteNode* node);
  TfLiteStatus (*invoke)(TfLiteContext* context, TfLiteNode* node);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* registration_external;
  void* async_kernel;
  uint64_t inplace_operator;
};

/// One partition: connected nodes that a delegate runs as one kernel.
struct TfLiteDelegateParams {
  TfLiteDelegate* delegate;
  TfLiteIntArray* nodes;
  TfLiteIntArray* inputs;
  TfLiteIntArray* outputs;
};

struct TfLiteContext {
  size_t tensor_count;
  TfLiteStatus (*get_execution_plan)(TfLiteContext* context, TfLiteIntArray** nodes);
  TfLiteTensor* tensors;
  void* implementation;
  TfLiteStatus (*resize_tensor)(TfLiteContext* context, TfLiteTensor* tensor, TfLiteIntArray* owned_dims);
  void (*report_error)(TfLiteContext* context, const char* format, ...);
  void* add_tensors;
  TfLiteStatus (*get_node)(TfLiteContext* context, int index, TfLiteNode** node, TfLiteRegistration** registration);
  TfLiteStatus (*replace_nodes)(TfLiteContext* context, TfLiteRegistration kernel, const TfLiteIntArray* nodes,
                                TfLiteDelegate* delegate);
  int recommended_threads;
  void* external_context_functions[2];
  bool allows_float16;
  void* profiler;
  void* microcontroller_functions[5];
  TfLiteStatus (*preview_partitions)(TfLiteContext* context, const TfLiteIntArray* nodes,
                                     TfLiteDelegateParams** partitions, int* count);
};

inline constexpr int64_t kDelegateAllowsDynamicTensors = 1;

struct TfLiteDelegate {
  const void* data;
  TfLiteStatus (*prepare)(TfLiteContext* context, TfLiteDelegate* delegate);
  void* buffer_handle_functions[3];
  int64_t flags;
  void* opaque_delegate_builder;
};
