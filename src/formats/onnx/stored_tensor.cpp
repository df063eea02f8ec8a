#include "formats/onnx/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <vector>

#include "core/aligned_memory.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/narrow_types.h"
#include "formats/model_limits.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/wire.h"
#include "graph/constants/constant_store.h"
#include "graph/definitions/requantize.h"
#include "graph/located_error.h"
#include "tercel/sdk/scheduler.h"

namespace tercel::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used as they lie in the file");

/// The repeated field of TensorProto (float_data, int32_data, ...) that holds a type's values if there is no raw_data.
struct TypedField {
  uint32_t number;
  WireType element;
};

TypedField typed_field(DataType type) {
  switch (type) {
    case DataType::Float32:
      return {4, WireType::fixed32};
    case DataType::Float64:
      return {10, WireType::fixed64};
    case DataType::Int64:
      return {7, WireType::varint};
    case DataType::UInt32:
    case DataType::UInt64:
      return {11, WireType::varint};
    default:
      return {5, WireType::varint};
  }
}

template <typename Use>
void read_typed_values(std::string_view message, DataType type, Use use) {
  const TypedField field = typed_field(type);
  for (Reader reader(message.data(), message.size()); reader.next(field.number);) {
    read_numbers(reader, field.element, use);
  }
}

/// A float_data or double_data that is one packed field has the same bytes as raw_data would, so it needs no decoding.
std::optional<std::string_view> packed_floats(std::string_view message, DataType type) {
  const TypedField field = typed_field(type);
  Reader reader(message.data(), message.size());
  if (field.element == WireType::varint || !reader.next(field.number) ||
      reader.wire_type() != WireType::length_delimited) {
    return std::nullopt;
  }
  const std::string_view run = read_bytes(reader);
  return reader.next(field.number) ? std::nullopt : std::optional(run);
}

ConstantPtr raw_constant(const TensorInfo& info, const FilePart& part) {
  if (part.range.size != info.bytes()) {
    invalid("it has {} bytes of values, but {} needs {}", part.range.size, to_string(info), info.bytes());
  }
  return file_constant(info, part.file, part.range);
}

std::string_view as_message(const void* bytes, size_t size) {
  return {static_cast<const char*>(bytes), size};
}

/// A constant from a typed field. Its values are counted and checked now, and decoded when it is read.
ConstantPtr typed_constant(const TensorInfo& info, const std::shared_ptr<const ModelFile>& file, FileRange message) {
  int64_t count = 0;
  const bool is_small = is_quantized_type(info.type);
  const IntegerRange range = range_of(is_small ? info.type : DataType::Int32);
  read_typed_values(as_message(file->read(message).get(), message.size), info.type, [&](uint64_t bits) {
    ++count;
    if (const auto value = static_cast<int32_t>(bits); is_small && (value < range.min || value > range.max)) {
      invalid("it has the value {}, but {} holds {} to {}", value, to_string(info.type), range.min, range.max);
    }
  });
  if (count != info.elements()) {
    invalid("it has {} values, but {} needs {}", count, to_string(info), info.elements());
  }
  return decoded_constant(info, file_bytes(file, message),
                          [type = info.type](std::span<const std::byte> stored, std::byte* values) {
                            const size_t size = size_of(type);
                            read_typed_values(as_message(stored.data(), stored.size()), type, [&](uint64_t bits) {
                              bits = type == DataType::Bool ? std::min<uint64_t>(bits, 1) : bits;
                              std::memcpy(values, &bits, size);
                              values += size;
                            });
                          });
}

/// The flat, row-major positions of a sparse tensor's `count` values. The file gives either those, or COO coordinates.
std::vector<int64_t> sparse_positions(const Constant& indices, int64_t count, const Shape& shape) {
  const TensorInfo& info = indices.info();
  const Shape extents = info.rank() == 1 ? Shape{element_count(shape)} : shape;
  const auto rank = static_cast<int64_t>(shape.size());
  if (info.type != DataType::Int64 || (info.shape != Shape{count} && info.shape != Shape{count, rank})) {
    invalid("its indices are {}, but must be int64 [{}] or [{},{}]", to_string(info), count, count, rank);
  }
  SerialScheduler scheduler;
  const auto values = indices.hold(nullptr, scheduler);  // Unlike `read`, it backs up nothing.
  const auto* index = static_cast<const int64_t*>(values->map());
  std::vector<int64_t> positions(count);
  for (int64_t& position : positions) {
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent) {
        invalid("its index {} lies outside its shape {}", *index, to_string(shape));
      }
      position = position * extent + *index++;
    }
  }
  return positions;
}

}  // namespace

struct TensorReader::Fields {
  std::vector<int64_t> dims;
  DataType type = DataType::Float32;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  ExternalReference external;
};

StoredTensor TensorReader::dense(std::string_view message) {
  StoredTensor tensor;
  Fields fields;
  for (Reader reader(message.data(), message.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint_field(1):
      case bytes_field(1):
        read_integers(reader, fields.dims);
        break;
      case varint_field(2):
        tensor.element_code = reader.get_int64();
        break;
      case bytes_field(8):
        tensor.name = read_bytes(reader);
        break;
      case bytes_field(9):
        fields.raw_data = read_bytes(reader);
        break;
      case bytes_field(13): {
        const KeyValue entry = read_key_value(reader.get_message());
        if (entry.key == "location") {
          fields.external.location = entry.value;
        } else if (entry.key == "offset") {
          fields.external.offset = entry.value;
        } else if (entry.key == "length") {
          fields.external.length = entry.value;
        }
        break;
      }
      case varint_field(14):
        fields.is_external = reader.get_int64() == 1;
        break;
      default:
        reader.skip();
    }
  }
  if (const std::optional<DataType> type = find_data_type(tensor.element_code)) {
    fields.type = *type;
    tensor.constant = blame_tensor(tensor.name, [&] {
      return *type == DataType::String ? to_string_numbers(fields, message)
             : is_narrow(*type)        ? to_widened_constant(fields, message)
                                       : to_constant(fields, message);
    });
  }
  return tensor;
}

/// The codes are a stream of bits, from each byte's lowest on. In int32_data, those of 6 bits have an entry each.
ConstantPtr TensorReader::to_widened_constant(Fields fields, std::string_view message) {
  const DataType type = std::exchange(fields.type, DataType::UInt8);
  const TensorInfo info{widened_type(type), Shape(fields.dims)};
  const int bits = bits_of_narrow(type) == 6 && !fields.raw_data && !fields.is_external ? 8 : bits_of_narrow(type);
  fields.dims = {ceil_div(info.elements() * bits, 8)};
  if (is_integer(info.type)) {
    return unpacked_constant(info, bits, to_constant(fields, message));
  }
  const auto decode = [type, bits, count = static_cast<size_t>(info.elements())](std::span<const std::byte> stream,
                                                                                 std::byte* values) {
    MeteredVector<uint8_t> codes(count);
    for (size_t index = 0; index < count; ++index) {
      const size_t first = index * bits / 8;
      const auto low = std::to_integer<unsigned>(stream[first]);
      const auto high = std::to_integer<unsigned>(stream[std::min(first + 1, stream.size() - 1)]);
      codes[index] = static_cast<uint8_t>((high << 8 | low) >> index * bits % 8);
    }
    decode_narrow(type, codes, values);
  };
  return decoded_constant(info, to_constant(fields, message), decode);
}

ConstantPtr TensorReader::to_string_numbers(const Fields& fields, std::string_view message) {
  constexpr uint32_t kStringData = 6;
  const TensorInfo info{DataType::Int64, Shape(fields.dims)};
  std::vector<int64_t> numbers;
  for (Reader reader(message.data(), message.size()); reader.next(kStringData, WireType::length_delimited);) {
    numbers.push_back(strings_.intern(read_bytes(reader)));
  }
  if (std::ssize(numbers) != info.elements() || fields.raw_data || fields.is_external) {
    invalid("it has {} strings in string_data, but needs {} there, and no other data", numbers.size(), info.elements());
  }
  return copied_constant(info, numbers.data());
}

ConstantPtr TensorReader::to_constant(const Fields& fields, std::string_view message) {
  const TensorInfo info{fields.type, Shape(fields.dims)};
  if (fields.is_external) {
    return raw_constant(info, external_.find(fields.external, info.bytes()));
  }
  if (const auto raw = fields.raw_data ? fields.raw_data : packed_floats(message, info.type)) {
    return raw_constant(info, {file_, file_->range_of(std::as_bytes(std::span(*raw)))});
  }
  return typed_constant(info, file_, file_->range_of(std::as_bytes(std::span(message))));
}

StoredTensor TensorReader::sparse(std::string_view message) {
  StoredTensor tensor;
  ConstantPtr indices;
  std::vector<int64_t> dims;
  for (Reader reader(message.data(), message.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        tensor = dense(read_bytes(reader));
        break;
      case bytes_field(2):
        indices = dense(read_bytes(reader)).constant;
        break;
      case varint_field(3):
      case bytes_field(3):
        read_integers(reader, dims);
        break;
      default:
        reader.skip();
    }
  }
  const ConstantPtr listed = tensor.constant;
  if (!listed) {
    return tensor;
  }
  tensor.constant = blame_tensor(tensor.name, [&] {
    const TensorInfo info{listed->info().type, Shape(dims)};
    check_sparse_size(info);
    const int64_t count = listed->info().elements();
    if (count > info.elements() || (count > 0 && !indices)) {
      invalid("its {} sparse values do not each have a place in {}", count, to_string(info));
    }
    std::vector<int64_t> positions = count > 0 ? sparse_positions(*indices, count, info.shape) : std::vector<int64_t>();
    return decoded_constant(info, listed,
                            [size = size_of(info.type), positions = std::move(positions)](
                                std::span<const std::byte> stored, std::byte* values) {
                              for (size_t i = 0; i < positions.size(); ++i) {
                                std::memcpy(values + positions[i] * size, stored.data() + i * size, size);
                              }
                            });
  });
  return tensor;
}

}  // namespace tercel::onnx
