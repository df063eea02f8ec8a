#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/aligned_memory.h"
#include "core/element_types.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel::reference {

// Arithmetic is compiled for four working types, which between them hold every value of every type: float, double,
// int64_t and uint64_t. Narrower types are widened on the way in, and wrap on the way out.

/// Calls `function(T{})` with the working type of a float type.
template <typename Function>
void visit_float_type(DataType type, Function&& function) {
  if (type == DataType::Float64) {
    function(double{});
  } else {
    function(float{});
  }
}

/// Calls `function(T{})` with the working type of any type.
template <typename Function>
void visit_working_type(DataType type, Function&& function) {
  if (is_float(type)) {
    visit_float_type(type, function);
  } else if (type == DataType::UInt64) {
    function(uint64_t{});
  } else {
    function(int64_t{});
  }
}

/// The lowest and highest finite values of `type`, in its working type.
template <typename T>
std::pair<T, T> finite_range(DataType type) {
  return visit_type(type, []<typename Element>(Element) {
    if constexpr (std::is_same_v<Element, Float16>) {
      return std::pair(convert<T>(-65504.0F), convert<T>(65504.0F));
    }
    using Limits = std::numeric_limits<std::conditional_t<kIsHalf<Element>, float, Element>>;
    return std::pair(convert<T>(Limits::lowest()), convert<T>(Limits::max()));
  });
}

/// A tensor's elements in the working type. They are copied only if the tensor has another type.
template <typename T>
class Input {
 public:
  explicit Input(const ITensorHandle& handle) : data_(static_cast<const T*>(handle.map())) {
    const TensorInfo& info = handle.info();
    if (info.type != kDataTypeOf<T>) {
      widened_.resize(info.elements());
      convert_elements(info.type, handle.map(), kDataTypeOf<T>, widened_.data(), info.elements());
      data_ = widened_.data();
    }
  }
  Input(const Input&) = delete;

  const T* data() const { return data_; }
  T operator[](int64_t index) const { return data_[index]; }

 private:
  const T* data_;
  MeteredVector<T> widened_;
};

/// A buffer for a tensor's elements in the working type. If the tensor has another type, the destructor converts them
/// and writes them to it.
template <typename T>
class Output {
 public:
  explicit Output(ITensorHandle& handle)
      : type_(handle.info().type),
        target_(handle.map_for_writing()),
        widened_(type_ == kDataTypeOf<T> ? 0 : handle.info().elements()),
        data_(widened_.empty() ? static_cast<T*>(target_) : widened_.data()) {}
  Output(const Output&) = delete;

  ~Output() {
    if (!widened_.empty()) {
      convert_elements(kDataTypeOf<T>, widened_.data(), type_, target_, std::ssize(widened_));
    }
  }

  T* data() { return data_; }
  T& operator[](int64_t index) { return data_[index]; }

 private:
  DataType type_;
  void* target_;
  MeteredVector<T> widened_;
  T* data_;
};

/// For operations that only move elements.
inline const std::byte* bytes_of(const ITensorHandle& handle) {
  return static_cast<const std::byte*>(handle.map());
}

inline std::byte* writable_bytes_of(ITensorHandle& handle) {
  return static_cast<std::byte*>(handle.map_for_writing());
}

inline int64_t element_size(const ITensorHandle& handle) {
  return static_cast<int64_t>(size_of(handle.info().type));
}

}  // namespace tercel::reference
