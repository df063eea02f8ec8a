#include "tercel/tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/aligned_memory.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "core/float_mode.h"
#include "core/narrow_types.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel {
namespace {

// Comparing this many names costs less than keeping an index of them.
constexpr size_t kSearchedEntries = 6;

void expect_numbers(DataType type) {
  if (size_of(type) == 0) {
    fail(ErrorKind::InvalidArgument, "a {} tensor was used as an array of numbers", to_string(type));
  }
}

size_t checked_count(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail(ErrorKind::InvalidArgument, "a tensor cannot have the shape {}: an extent is negative", to_string(shape));
  }
  return static_cast<size_t>(element_count(shape));
}

size_t byte_size_of(DataType type, const Shape& shape) {
  expect_numbers(type);
  return checked_count(shape) * size_of(type);
}

using KeysAndValues = std::pair<Tensor, Tensor>;

/// Outputs that grow a little in each run, as a key-value cache does, should fit where the last ones were freed. So
/// large sizes are rounded up, and aligned by hand: glibc's aligned allocation needs a larger hole than it leaves.
std::shared_ptr<std::byte> allocate_reusable(size_t bytes) {
  if (bytes < (size_t{64} << 10) || current_meter()) {
    return allocate_aligned(bytes);
  }
  const size_t step = std::bit_floor(bytes) / 4;
  const std::shared_ptr<std::byte[]> block(new std::byte[(bytes + step - 1) / step * step + kCacheLine]);
  return {block, block.get() + -reinterpret_cast<uintptr_t>(block.get()) % kCacheLine};
}

}  // namespace

void detail::check_element_type(DataType held, DataType asked) {
  if (held != asked) {
    fail(ErrorKind::InvalidArgument, "a {} tensor was accessed as {}", to_string(held), to_string(asked));
  }
}

Tensor::Tensor(DataType type, const Shape& shape)
    : type_(type), shape_(shape), byte_size_(byte_size_of(type, shape)), data_(allocate_reusable(byte_size_)) {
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

Tensor Tensor::share(DataType type, const Shape& shape, std::shared_ptr<void> data) {
  Tensor tensor = borrow(type, shape, data.get());
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::borrow(ITensorHandle& on_device) {
  const TensorInfo& info = on_device.info();
  if (on_device.device() == nullptr || on_device.row_stride() != info.channels()) {
    fail(ErrorKind::InvalidArgument, "a {} handle cannot be borrowed: it {}", to_string(info),
         on_device.device() == nullptr ? "is not on a device" : "has gaps between its rows");
  }
  Tensor tensor;
  tensor.type_ = info.type;
  tensor.shape_ = info.shape;
  tensor.byte_size_ = info.bytes();
  tensor.device_handle_ = &on_device;
  return tensor;
}

Tensor::Tensor(DataType type, const Shape& shape, std::shared_ptr<void> objects)
    : type_(type), shape_(shape), data_(std::move(objects)) {}

Tensor Tensor::of_strings(const Shape& shape, std::vector<std::string> strings) {
  if (strings.size() != checked_count(shape)) {
    fail(ErrorKind::InvalidArgument, "{} strings do not have the shape {}", strings.size(), to_string(shape));
  }
  return {DataType::String, shape, std::make_shared<std::vector<std::string>>(std::move(strings))};
}

Tensor Tensor::of_items(std::vector<Tensor> items) {
  const Shape shape{std::ssize(items)};
  return {DataType::Sequence, shape, std::make_shared<std::vector<Tensor>>(std::move(items))};
}

Tensor Tensor::of_pairs(Tensor keys, Tensor values) {
  const Shape shape = keys.shape();
  if (shape.size() != 1 || values.shape() != shape) {
    fail(ErrorKind::InvalidArgument, "a map's keys are {} and its values {}, but they must be vectors of one length",
         to_string(shape), to_string(values.shape()));
  }
  return {DataType::Map, shape, std::make_shared<KeysAndValues>(std::move(keys), std::move(values))};
}

std::span<const std::string> Tensor::strings() const {
  detail::check_element_type(type_, DataType::String);
  return *static_cast<const std::vector<std::string>*>(data_.get());
}

std::span<const Tensor> Tensor::items() const {
  detail::check_element_type(type_, DataType::Sequence);
  return *static_cast<const std::vector<Tensor>*>(data_.get());
}

const Tensor& Tensor::keys() const {
  detail::check_element_type(type_, DataType::Map);
  return static_cast<const KeysAndValues*>(data_.get())->first;
}

const Tensor& Tensor::mapped() const {
  detail::check_element_type(type_, DataType::Map);
  return static_cast<const KeysAndValues*>(data_.get())->second;
}

const void* Tensor::data() const {
  expect_numbers(type_);
  if (device_handle_ != nullptr) {
    fail(ErrorKind::InvalidArgument, "the tensor is on a device; reach its values through its handle");
  }
  return data_.get();
}

void* Tensor::mutable_data() const {
  if (read_only_) {
    fail(ErrorKind::InvalidArgument, "the tensor borrows const memory, and cannot be written");
  }
  return const_cast<void*>(data());
}

Tensor Tensor::cast(DataType type) const {
  const FloatModeScope arithmetic(FloatMode::Ieee);
  if (is_narrow(type_)) {
    Tensor wide(widened_type(type_), shape_);
    decode_narrow(type_, {static_cast<const uint8_t*>(data()), byte_size_}, wide.mutable_data());
    return wide.type() == type ? wide : wide.cast(type);
  }
  Tensor result(type, shape_);
  if (is_narrow(type)) {
    const Tensor wide = cast(widened_type(type));
    encode_narrow(type, wide.data(), {static_cast<uint8_t*>(result.mutable_data()), result.byte_size()},
                  {.saturates = type != DataType::Float8E5M2});  // Only that one has infinities.
    return result;
  }
  convert_elements(type_, data(), type, result.mutable_data(), element_count(shape_));
  return result;
}

TensorMap::TensorMap(std::initializer_list<NamedTensor> entries) {
  for (const NamedTensor& entry : entries) {
    set(entry.name, entry.tensor);
  }
}

size_t TensorMap::position_of(std::string_view name) const {
  for (size_t position = 0; position < std::min(size(), kSearchedEntries); ++position) {
    if (entries_[position].name == name) {
      return position;
    }
  }
  const auto later = later_positions_.find(name);
  return later != later_positions_.end() ? later->second : size();
}

void TensorMap::set(std::string_view name, Tensor tensor) {
  const size_t position = position_of(name);
  if (position < size()) {
    entries_[position].tensor = std::move(tensor);
    return;
  }
  // All that can fail comes before the first change.
  NamedTensor entry{std::string(name), std::move(tensor)};
  entries_.reserve(std::bit_ceil(position + 1));
  if (position >= kSearchedEntries) {
    later_positions_.emplace(entry.name, position);
  }
  entries_.push_back(std::move(entry));
}

const Tensor* TensorMap::find(std::string_view name) const {
  const size_t position = position_of(name);
  return position < size() ? &entries_[position].tensor : nullptr;
}

const NamedTensor& TensorMap::operator[](size_t position) const {
  if (position >= size()) {
    fail(ErrorKind::InvalidArgument, "there is no tensor at position {}, since there are {}", position, size());
  }
  return entries_[position];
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
