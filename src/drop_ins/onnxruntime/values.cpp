#include "drop_ins/onnxruntime/values.h"

#include <cstring>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/memory.h"
#include "drop_ins/onnxruntime/types.h"

namespace tercel::ort {
namespace {

OrtValueKind kind_of(const OrtValue& value) {
  return !value.held                                ? OrtValueKind::Unknown
         : value.held->type() == DataType::Sequence ? OrtValueKind::Sequence
         : value.held->type() == DataType::Map      ? OrtValueKind::Map
                                                    : OrtValueKind::Tensor;
}

Shape shape_from(const int64_t* extents, size_t rank) {
  const Shape shape(array_of(extents, rank, "the shape"));
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    refuse("the shape {} has a negative extent", to_string(shape));
  }
  return shape;
}

Tensor blank_tensor(OrtAllocator& allocator, DataType type, const Shape& shape) {
  check_is_host(*not_null(allocator.info(&allocator), "the allocator's info"));
  const auto count = static_cast<size_t>(element_count(shape));
  if (type == DataType::String) {
    return Tensor::of_strings(shape, std::vector<std::string>(count));
  }
  return Tensor::share(type, shape,
                       std::shared_ptr<std::byte[]>(allocate<std::byte>(allocator, count * size_of(type))));
}

Tensor borrowed_tensor(void* data, size_t bytes, const Shape& shape, OrtElementType code) {
  const DataType type = data_type_of(code);
  if (type == DataType::String) {
    refuse("a tensor of strings needs memory of its own; use CreateTensorAsOrtValue");
  }
  Tensor tensor = Tensor::borrow(type, shape, data);
  if (bytes < tensor.byte_size()) {
    refuse("the buffer has {} bytes, but {} {} needs {}", bytes, to_string(type), to_string(shape), tensor.byte_size());
  }
  return tensor;
}

/// The API fills a value's strings after it has made them. No `const` object is behind the span.
std::span<std::string> strings_in(const Tensor& tensor) {
  if (tensor.type() != DataType::String) {
    refuse("the tensor holds {}, not strings", to_string(tensor.type()));
  }
  return {const_cast<std::string*>(tensor.strings().data()), tensor.strings().size()};
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span strings = strings_in(tensor_in(value));
  if (index >= strings.size()) {
    refuse("there is no string {}: the tensor has {}", index, strings.size());
  }
  return strings[index];
}

size_t text_length(const OrtValue& value) {
  size_t length = 0;
  for (const std::string& string : strings_in(tensor_in(value))) {
    length += string.size();
  }
  return length;
}

void check_room(size_t room, size_t needed, std::string_view things) {
  if (room < needed) {
    refuse("there is room for {} {}, but the tensor has {}", room, things, needed);
  }
}

void get_strings(const OrtValue& value, char* text, size_t room, size_t* offsets, size_t offset_count) {
  const std::span strings = strings_in(tensor_in(value));
  check_room(array_of(text, room, "the buffer").size(), text_length(value), "bytes");
  check_room(array_of(offsets, offset_count, "the list of offsets").size(), strings.size(), "offsets");
  size_t next = 0;
  for (const std::string& string : strings) {
    *offsets++ = next;
    next += string.copy(text + next, string.size());
  }
}

/// ONNX Runtime's C++ callers read a tensor of strings as an array of std::string.
void* data_in(const OrtValue& value) {
  const Tensor& tensor = tensor_in(value);
  return tensor.type() == DataType::String ? strings_in(tensor).data() : tensor.mutable_data();
}

void* element_at(const OrtValue& value, std::span<const int64_t> location) {
  const Tensor& tensor = tensor_in(value);
  const auto is_within = [](int64_t index, int64_t extent) { return index >= 0 && index < extent; };
  if (!std::ranges::equal(location, tensor.shape(), is_within)) {
    refuse("{} is not an element of a tensor of shape {}", to_string(Shape(location)), to_string(tensor.shape()));
  }
  int64_t offset = 0;
  for (size_t axis = 0; axis < location.size(); ++axis) {
    offset = offset * tensor.shape()[axis] + location[axis];
  }
  return static_cast<std::byte*>(tensor.mutable_data()) + offset * static_cast<int64_t>(size_of(tensor.type()));
}

/// A sequence's items, or a map's keys and values.
size_t part_count(const OrtValue& value) {
  if (kind_of(value) != OrtValueKind::Sequence && kind_of(value) != OrtValueKind::Map) {
    refuse("the value is not a sequence or a map");
  }
  return kind_of(value) == OrtValueKind::Sequence ? value.held->items().size() : 2;
}

Tensor copy_of_part(const OrtValue& value, int index, OrtAllocator& allocator) {
  if (const size_t count = part_count(value); index < 0 || static_cast<size_t>(index) >= count) {
    refuse("there is no part {}: the value has {}", index, count);
  }
  const Tensor& part = kind_of(value) == OrtValueKind::Sequence ? value.held->items()[index]
                       : index == 0                             ? value.held->keys()
                                                                : value.held->mapped();
  if (part.type() == DataType::Map) {
    return part;  // It can only be read, through this function.
  }
  Tensor copy = blank_tensor(allocator, part.type(), part.shape());
  copy_elements(part, copy);
  return copy;
}

/// As in ONNX Runtime, a map copies its parts, and a sequence shares them.
Tensor container_of(std::span<const OrtValue* const> parts, OrtValueKind kind) {
  std::vector<Tensor> items;
  for (const OrtValue* part : parts) {
    const bool is_map = kind == OrtValueKind::Sequence && kind_of(*not_null(part, "a part")) == OrtValueKind::Map;
    items.push_back(is_map ? *part->held : tensor_in(*not_null(part, "a part")));
  }
  if (kind == OrtValueKind::Sequence &&
      std::ranges::all_of(items, [&](const Tensor& item) { return item.type() == items.front().type(); })) {
    return Tensor::of_items(std::move(items));
  }
  if (kind != OrtValueKind::Map || items.size() != 2) {
    refuse("it makes a sequence from values of one type, or a map from its keys and its values");
  }
  const auto flat_copy = [](const Tensor& part) {
    const Shape flat{element_count(part.shape())};
    return part.type() == DataType::String ? Tensor::of_strings(flat, {part.strings().begin(), part.strings().end()})
                                           : Tensor::borrow(part.type(), flat, part.data()).cast(part.type());
  };
  return Tensor::of_pairs(flat_copy(items[0]), flat_copy(items[1]));
}

}  // namespace

const Tensor& tensor_in(const OrtValue& value) {
  if (kind_of(value) != OrtValueKind::Tensor) {
    refuse("the value is {}, not a tensor", value.held ? text("a {}", to_string(value.held->type())) : "empty");
  }
  return *value.held;
}

void copy_elements(const Tensor& source, const Tensor& target) {
  if (source.type() != target.type() || source.shape() != target.shape()) {
    refuse("a result of {} {} does not fit a value of {} {}", to_string(source.type()), to_string(source.shape()),
           to_string(target.type()), to_string(target.shape()));
  }
  if (source.type() == DataType::String) {
    std::ranges::copy(source.strings(), strings_in(target).begin());
  } else if (source.byte_size() != 0) {
    std::memmove(target.mutable_data(), source.data(), source.byte_size());
  }
}

std::vector<Entry> value_entries() {
  using Value = OrtValue;
  return {
      entry<"CreateTensorAsOrtValue">(
          [](OrtAllocator& allocator, const int64_t* extents, size_t rank, OrtElementType type, Value*& made) {
            made = new Value{blank_tensor(allocator, data_type_of(type), shape_from(extents, rank))};
          }),
      entry<"CreateTensorWithDataAsOrtValue">([](const OrtMemoryInfo& info, void* data, size_t bytes,
                                                 const int64_t* extents, size_t rank, OrtElementType type,
                                                 Value*& made) {
        check_is_host(info);
        made = new Value{borrowed_tensor(data, bytes, shape_from(extents, rank), type)};
      }),
      entry<"CreateTensorWithDataAndDeleterAsOrtValue">([](OrtAllocator& deleter, void* data, size_t bytes,
                                                           const int64_t* extents, size_t rank, OrtElementType type,
                                                           Value*& made) {
        check_is_host(*not_null(deleter.info(&deleter), "the allocator's info"));
        const Tensor checked = borrowed_tensor(data, bytes, shape_from(extents, rank), type);
        made = new Value{Tensor::share(checked.type(), checked.shape(), {data, ReturnTo{&deleter}})};
      }),
      entry<"CreateValue">([](const Value* const* parts, size_t count, OrtValueKind kind, Value*& made) {
        made = new Value{container_of(array_of(parts, count, "the list of parts"), kind)};
      }),
      release_entry<"ReleaseValue", Value>(),

      entry<"HasValue">([](const Value& value, int& has) { has = value.held.has_value(); }),
      entry<"IsTensor">([](const Value& value, int& is) { is = kind_of(value) == OrtValueKind::Tensor; }),
      entry<"IsSparseTensor">([](const Value&, int& is) { is = 0; }),
      entry<"GetValueType">([](const Value& value, OrtValueKind& kind) { kind = kind_of(value); }),
      entry<"GetTypeInfo">([](const Value& value, OrtTypeInfo*& made) {
        made = value.held ? new OrtTypeInfo(type_of(*value.held)) : nullptr;
      }),
      entry<"GetTensorTypeAndShape">([](const Value& value, OrtTensorTypeAndShapeInfo*& made) {
        made = new OrtTensorTypeAndShapeInfo(type_of(tensor_in(value)).tensor);
      }),
      entry<"GetTensorElementTypeAndShapeDataReference">(
          [](const Value& value, OrtElementType& type, const int64_t*& extents, size_t& rank) {
            type = element_type_of(tensor_in(value).type());
            rank = value.held->shape().size();
            extents = rank != 0 ? value.held->shape().data() : nullptr;
          }),
      entry<"GetTensorMemoryInfo">([](const Value&, const OrtMemoryInfo*& info) { info = &host_memory(); }),
      entry<"GetTensorSizeInBytes">([](const Value& value, size_t& bytes) {
        bytes = tensor_in(value).type() == DataType::String ? text_length(value) : value.held->byte_size();
      }),
      entry<"GetTensorMutableData">([](Value& value, void*& data) { data = data_in(value); }),
      entry<"GetTensorData">([](const Value& value, const void*& data) { data = data_in(value); }),
      entry<"TensorAt">([](Value& value, const int64_t* location, size_t rank, void*& element) {
        element = element_at(value, array_of(location, rank, "the location"));
      }),
      entry<"GetValueCount">([](const Value& value, size_t& count) { count = part_count(value); }),
      entry<"GetValue">([](const Value& value, int index, OrtAllocator& allocator, Value*& made) {
        made = new Value{copy_of_part(value, index, allocator)};
      }),

      entry<"FillStringTensor">([](Value& value, const char* const* strings, size_t count) {
        const std::span own = strings_in(tensor_in(value));
        if (count != own.size()) {
          refuse("{} strings are given, but the tensor has {}", count, own.size());
        }
        std::ranges::transform(array_of(strings, count, "the list of strings"), own.begin(),
                               [](const char* string) { return not_null(string, "a string"); });
      }),
      entry<"FillStringTensorElement">(
          [](Value& value, std::string_view string, size_t index) { string_at(value, index) = string; }),
      entry<"GetResizedStringTensorElementBuffer">([](Value& value, size_t index, size_t length, char*& buffer) {
        string_at(value, index).resize(length);
        buffer = string_at(value, index).data();
      }),
      entry<"GetStringTensorDataLength">([](const Value& value, size_t& length) { length = text_length(value); }),
      entry<"GetStringTensorContent">([](const Value& value, char* text, size_t room, size_t* offsets, size_t count) {
        get_strings(value, text, room, offsets, count);
      }),
      entry<"GetStringTensorElementLength">(
          [](const Value& value, size_t index, size_t& length) { length = string_at(value, index).size(); }),
      entry<"GetStringTensorElement">([](const Value& value, size_t room, size_t index, char* text) {
        check_room(array_of(text, room, "the buffer").size(), string_at(value, index).size(), "bytes");
        std::ranges::copy(string_at(value, index), text);
      }),
  };
}

}  // namespace tercel::ort
