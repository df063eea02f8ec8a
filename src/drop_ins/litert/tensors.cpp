#include "drop_ins/litert/tensors.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/errors.h"

namespace tercel::litert {
namespace {

struct TypeRow {
  const char* name;
  std::optional<DataType> own;
};

// In the order of TfLiteType.
constexpr TypeRow kTypeRows[] = {{"NOTYPE"},
                                 {"FLOAT32", DataType::Float32},
                                 {"INT32", DataType::Int32},
                                 {"UINT8", DataType::UInt8},
                                 {"INT64", DataType::Int64},
                                 {"STRING", DataType::String},
                                 {"BOOL", DataType::Bool},
                                 {"INT16", DataType::Int16},
                                 {"COMPLEX64"},
                                 {"INT8", DataType::Int8},
                                 {"FLOAT16", DataType::Float16},
                                 {"FLOAT64", DataType::Float64},
                                 {"COMPLEX128"},
                                 {"UINT64", DataType::UInt64},
                                 {"RESOURCE"},
                                 {"VARIANT"},
                                 {"UINT32", DataType::UInt32},
                                 {"UINT16", DataType::UInt16},
                                 {"INT4"},
                                 {"BFLOAT16", DataType::BFloat16},
                                 {"INT2"},
                                 {"UINT4"}};

TypeRow row_of(TfLiteType type) {
  const auto number = static_cast<size_t>(type);
  return number < std::size(kTypeRows) ? kTypeRows[number] : TypeRow{"Unknown type"};
}

Tensor unpack_strings(const TfLiteTensor& tensor) {
  const std::string_view packed(static_cast<const char*>(tensor.data), tensor.bytes);
  const auto check = [&](bool holds) {
    if (!holds) {
      fail(ErrorKind::InvalidArgument, "the {} bytes of {} are not {} strings in LiteRT's packed form", tensor.bytes,
           quote(tensor.name), to_string(shape_of(tensor)));
    }
  };
  const auto word = [&](size_t index) {
    check(index < packed.size() / sizeof(uint32_t));
    uint32_t value = 0;
    std::memcpy(&value, &packed[index * sizeof value], sizeof value);
    return value;
  };
  check(std::cmp_equal(word(0), element_count(shape_of(tensor))));
  std::vector<std::string> strings;
  for (size_t index = 1; index <= word(0); ++index) {
    check(word(index) <= word(index + 1) && word(index + 1) <= packed.size());
    strings.emplace_back(packed.substr(word(index), word(index + 1) - word(index)));
  }
  return Tensor::of_strings(shape_of(tensor), std::move(strings));
}

}  // namespace

OwnedArray<int> make_dims(const Shape& shape) {
  if (!std::ranges::all_of(shape, [](int64_t extent) { return std::in_range<int>(extent); })) {
    unsupported("the shape {} is too large for LiteRT's tensors", to_string(shape));
  }
  return make_array<int>(shape);
}

const char* name_of(TfLiteType type) {
  return row_of(type).name;
}

std::optional<DataType> data_type_of(TfLiteType type) {
  return row_of(type).own;
}

TfLiteType litert_type_of(DataType type) {
  const TypeRow* row = std::ranges::find(kTypeRows, type, &TypeRow::own);
  return row == std::end(kTypeRows) ? TfLiteType::None : static_cast<TfLiteType>(row - kTypeRows);
}

Shape shape_of(const TfLiteTensor& tensor) {
  return {items_of(tensor.dims).begin(), items_of(tensor.dims).end()};
}

Tensor borrow(const TfLiteTensor& tensor) {
  if (tensor.type == TfLiteType::String) {
    return unpack_strings(tensor);
  }
  Tensor borrowed = Tensor::borrow(data_type_of(tensor.type).value(), shape_of(tensor), tensor.data);
  if (borrowed.byte_size() > tensor.bytes) {
    fail(ErrorKind::InvalidArgument, "the tensor {} has {} bytes, but its shape {} needs {}",
         quote(tensor.name == nullptr ? "" : tensor.name), tensor.bytes, to_string(borrowed.shape()),
         borrowed.byte_size());
  }
  return borrowed;
}

std::string pack_strings(const Tensor& strings) {
  std::vector<uint32_t> words = {static_cast<uint32_t>(strings.strings().size())};
  std::string packed((strings.strings().size() + 2) * sizeof(uint32_t), '\0');
  for (const std::string& string : strings.strings()) {
    words.push_back(packed.size());
    packed += string;
  }
  if (!std::in_range<int32_t>(packed.size())) {
    unsupported("{} bytes of strings are too many for one of LiteRT's tensors", packed.size());
  }
  words.push_back(packed.size());
  std::memcpy(packed.data(), words.data(), words.size() * sizeof(uint32_t));
  return packed;
}

}  // namespace tercel::litert
