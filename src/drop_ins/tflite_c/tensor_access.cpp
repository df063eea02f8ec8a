#include <algorithm>

#include "drop_ins/tflite_c/subgraph.h"

using namespace tercel;
using namespace tercel::litert;

namespace {

/// Every tensor that a program can have from this library is an OwnedTensor.
template <typename Body>
auto with_tensor(const char* function, const TfLiteTensor* tensor, const Body& body) {
  return with_handle(function, static_cast<OwnedTensor*>(const_cast<TfLiteTensor*>(tensor)), body);
}

}  // namespace

const char* TfLiteTypeGetName(TfLiteType type) {
  return name_of(type);
}

TfLiteType TfLiteTensorType(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.type; });
}

int32_t TfLiteTensorNumDims(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.dims->size; });
}

int32_t TfLiteTensorDim(const TfLiteTensor* tensor, int32_t axis) {
  return with_tensor(__func__, tensor,
                     [&](auto& own) { return items_of(own.dims)[checked_position(axis, own.dims->size, "axis")]; });
}

size_t TfLiteTensorByteSize(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.bytes; });
}

void* TfLiteTensorData(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.data; });
}

const char* TfLiteTensorName(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.name; });
}

TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [](auto& own) { return own.params; });
}

TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor* tensor, const void* data, size_t bytes) {
  return with_tensor(__func__, tensor, [&](auto& own) {
    if (own.allocation_type == TfLiteAllocationType::ReadOnly) {
      fail(ErrorKind::InvalidArgument, "the tensor {} holds weights, which are read-only", quote(own.name));
    }
    own.check_copy(data, bytes);
    std::copy_n(static_cast<const char*>(data), bytes, static_cast<char*>(own.data));
  });
}

TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor* tensor, void* data, size_t bytes) {
  return with_tensor(__func__, tensor, [&](auto& own) {
    own.check_copy(data, bytes);
    std::copy_n(static_cast<const char*>(own.data), bytes, static_cast<char*>(data));
  });
}

// It makes room for strings. As in LiteRT, it leaves a tensor of a fixed size alone.
TfLiteStatus TfLiteTensorRealloc(size_t bytes, TfLiteTensor* tensor) {
  return with_tensor(__func__, tensor, [&](auto& own) {
    if (own.allocation_type == TfLiteAllocationType::Dynamic) {
      own.reserve(bytes);
    }
  });
}
