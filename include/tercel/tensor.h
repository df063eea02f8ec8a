#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/data_type.h"
#include "tercel/error.h"
#include "tercel/shape.h"

namespace tercel {

namespace detail {

/// Throws unless the types are the same.
TERCEL_API void check_element_type(DataType held, DataType asked);

}  // namespace detail

class ITensorHandle;

/// A dense, row-major array: of numbers or of strings, or else a sequence or a map. Copies of a Tensor share its
/// memory.
class TERCEL_API Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;

  /// Allocates aligned, zeroed memory.
  Tensor(DataType type, const Shape& shape);

  /// Uses the caller's memory, which must outlive the tensor and its copies. With a const pointer it is read-only.
  static Tensor borrow(DataType type, const Shape& shape, void* data);
  static Tensor borrow(DataType type, const Shape& shape, const void* data);

  /// Uses memory that the tensor and its copies keep alive.
  static Tensor share(DataType type, const Shape& shape, std::shared_ptr<void> data);

  /// Uses a dense tensor on a device, such as a `CLTensor`, as an input or output of a session, with no copy. The
  /// handle must outlive the tensor and its copies, and is the only way to its values.
  static Tensor borrow(ITensorHandle& on_device);

  /// A string for each element, in UTF-8 if the model reads it as text.
  static Tensor of_strings(const Shape& shape, std::vector<std::string> strings);

  /// A sequence, whose shape is [items].
  static Tensor of_items(std::vector<Tensor> items);

  /// A map, from two vectors of one length, which is its shape.
  static Tensor of_pairs(Tensor keys, Tensor values);

  // What those three were given. Each throws for a tensor of another type.
  std::span<const std::string> strings() const;
  std::span<const Tensor> items() const;
  const Tensor& keys() const;
  const Tensor& mapped() const;

  /// Null unless the tensor is on a device.
  ITensorHandle* device_handle() const { return device_handle_; }

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t byte_size() const { return byte_size_; }

  /// Throws if the tensor is on a device, or does not hold numbers.
  const void* data() const;

  /// Also throws if the tensor is read-only.
  void* mutable_data() const;

  /// The elements. Throws unless `T` is the tensor's type.
  template <typename T>
  std::span<const T> values() const {
    detail::check_element_type(type_, kDataTypeOf<T>);
    return {static_cast<const T*>(data()), byte_size_ / sizeof(T)};
  }

  template <typename T>
  std::span<T> mutable_values() const {
    detail::check_element_type(type_, kDataTypeOf<T>);
    return {static_cast<T*>(mutable_data()), byte_size_ / sizeof(T)};
  }

  /// A new tensor with each element converted. Floats go to integers by truncation, saturating; integers wrap. A
  /// narrow float saturates.
  Tensor cast(DataType type) const;

 private:
  Tensor(DataType type, const Shape& shape, std::shared_ptr<void> objects);

  DataType type_ = DataType::Float32;
  Shape shape_{0};
  size_t byte_size_ = 0;
  std::shared_ptr<void> data_;
  ITensorHandle* device_handle_ = nullptr;
  bool read_only_ = false;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Tensors by name, in the order that they were added.
class TERCEL_API TensorMap {
 public:
  TensorMap() = default;
  TensorMap(std::initializer_list<NamedTensor> entries);

  /// Adds a tensor, or replaces the one of that name.
  void set(std::string_view name, Tensor tensor);

  /// Null if there is no such tensor.
  const Tensor* find(std::string_view name) const;

  /// Throws if there is no such tensor.
  const Tensor& at(std::string_view name) const;

  /// Throws if there is no such position.
  const NamedTensor& operator[](size_t position) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  size_t position_of(std::string_view name) const;

  std::vector<NamedTensor> entries_;
  std::map<std::string, size_t, std::less<>> later_positions_;  // The first few entries are searched in turn.
};

}  // namespace tercel
