#include "formats/onnx/element_codes.h"

#include <iterator>
#include <string_view>

#include "core/errors.h"

namespace tercel::onnx {
namespace {

struct ElementCode {
  std::string_view name;
  std::optional<DataType> type = {};
  std::optional<PackedType> packed = {};
};

// In the order of TensorProto.DataType.
constexpr ElementCode kElementCodes[] = {
    {"undefined"},
    {"float32", DataType::Float32},
    {"uint8", DataType::UInt8},
    {"int8", DataType::Int8},
    {"uint16", DataType::UInt16},
    {"int16", DataType::Int16},
    {"int32", DataType::Int32},
    {"int64", DataType::Int64},
    {"string"},
    {"bool", DataType::Bool},
    {"float16", DataType::Float16},
    {"float64", DataType::Float64},
    {"uint32", DataType::UInt32},
    {"uint64", DataType::UInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType::BFloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", {}, PackedType{DataType::UInt8, 4}},
    {"int4", {}, PackedType{DataType::Int8, 4}},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", {}, PackedType{DataType::UInt8, 2}},
    {"int2", {}, PackedType{DataType::Int8, 2}},
    {"float6e2m3"},
    {"float6e3m2"},
};

bool is_known(int64_t code) {
  return code >= 0 && code < std::ssize(kElementCodes);
}

}  // namespace

std::optional<DataType> find_data_type(int64_t code) {
  return is_known(code) ? kElementCodes[code].type : std::nullopt;
}

DataType to_data_type(int64_t code) {
  const std::optional<DataType> type = find_data_type(code);
  if (!type) {
    unsupported("{} tensors are not supported; use floats of 16 to 64 bits, integers of 8 to 64 bits or bool",
                type_name(code));
  }
  return *type;
}

std::optional<PackedType> find_packed_type(int64_t code) {
  return is_known(code) ? kElementCodes[code].packed : std::nullopt;
}

std::string type_name(int64_t code) {
  return is_known(code) ? std::string(kElementCodes[code].name) : text("type {}", code);
}

}  // namespace tercel::onnx
