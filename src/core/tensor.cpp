#include "tercel/tensor.h"

#include <algorithm>
#include <cstring>

#include "core/aligned_memory.h"
#include "core/element_types.h"
#include "core/errors.h"

namespace tercel {
namespace {

size_t byte_size_of(DataType type, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail(ErrorKind::InvalidArgument, "a tensor cannot have the shape {}: an extent is negative", to_string(shape));
  }
  return static_cast<size_t>(element_count(shape)) * size_of(type);
}

}  // namespace

Tensor::Tensor(DataType type, const Shape& shape)
    : type_(type), shape_(shape), byte_size_(byte_size_of(type, shape)), data_(allocate_aligned(byte_size_)) {
  std::memset(data_.get(), 0, byte_size_);
}

Tensor Tensor::borrow(DataType type, const Shape& shape, void* data) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.shape_ = shape;
  tensor.byte_size_ = byte_size_of(type, shape);
  if (data == nullptr && tensor.byte_size_ != 0) {
    fail(ErrorKind::InvalidArgument, "a tensor of shape {} cannot borrow a null pointer", to_string(shape));
  }
  tensor.data_ = std::shared_ptr<void>(std::shared_ptr<void>(), data);  // Owns nothing, and allocates nothing.
  return tensor;
}

Tensor Tensor::borrow(DataType type, const Shape& shape, const void* data) {
  Tensor tensor = borrow(type, shape, const_cast<void*>(data));
  tensor.read_only_ = true;
  return tensor;
}

void* Tensor::mutable_data() const {
  if (read_only_) {
    fail(ErrorKind::InvalidArgument, "the tensor borrows const memory, and cannot be written");
  }
  return data_.get();
}

Tensor Tensor::cast(DataType type) const {
  Tensor result(type, shape_);
  convert_elements(type_, data(), type, result.mutable_data(), element_count(shape_));
  return result;
}

TensorMap::TensorMap(std::initializer_list<NamedTensor> entries) {
  for (const NamedTensor& entry : entries) {
    set(entry.name, entry.tensor);
  }
}

void TensorMap::set(std::string_view name, Tensor tensor) {
  const auto entry = std::ranges::find(entries_, name, &NamedTensor::name);
  if (entry == entries_.end()) {
    entries_.push_back({std::string(name), std::move(tensor)});
  } else {
    entry->tensor = std::move(tensor);
  }
}

const Tensor* TensorMap::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &NamedTensor::name);
  return entry == entries_.end() ? nullptr : &entry->tensor;
}

const Tensor& TensorMap::at(std::string_view name) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) {
    fail(ErrorKind::InvalidArgument, "there is no tensor {}, only {}", quote(name),
         join(entries_, [](const NamedTensor& entry) { return quote(entry.name); }));
  }
  return *tensor;
}

}  // namespace tercel
