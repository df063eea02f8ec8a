#pragma once

// Between LiteRT's tensors and Tercel's.

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "drop_ins/litert/abi.h"
#include "tercel/tensor.h"

namespace tercel::litert {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

template <typename T>
using OwnedArray = std::unique_ptr<TfLiteArray<T>, Free>;

template <typename T, typename Range>
OwnedArray<T> make_array(const Range& items) {
  OwnedArray<T> array(static_cast<TfLiteArray<T>*>(std::malloc(sizeof(int) + items.size() * sizeof(T))));
  if (!array) {
    throw std::bad_alloc();
  }
  array->size = static_cast<int>(items.size());
  std::copy(items.begin(), items.end(), reinterpret_cast<T*>(array.get() + 1));
  return array;
}

/// Throws if an extent is too large for LiteRT.
OwnedArray<int> make_dims(const Shape& shape);

/// As LiteRT spells it, such as "FLOAT32".
const char* name_of(TfLiteType type);

/// Nothing for a type that no input or output of Tercel's has.
std::optional<DataType> data_type_of(TfLiteType type);

TfLiteType litert_type_of(DataType type);

Shape shape_of(const TfLiteTensor& tensor);

/// Numbers are used in place, and strings are copied.
Tensor borrow(const TfLiteTensor& tensor);

/// LiteRT's form of a tensor of strings: their count and offsets as int32s, and then their text.
std::string pack_strings(const Tensor& strings);

}  // namespace tercel::litert
