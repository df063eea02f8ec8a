#include "formats/onnx/element_codes.h"

#include <algorithm>
#include <iterator>
#include <string_view>

#include "core/errors.h"

namespace tercel::onnx {
namespace {

struct ElementCode {
  std::string_view name;
  std::optional<DataType> type = {};
};

// In the order of TensorProto.DataType.
constexpr ElementCode kElementCodes[] = {
    {"undefined"},
    {"FLOAT", DataType::Float32},
    {"UINT8", DataType::UInt8},
    {"INT8", DataType::Int8},
    {"UINT16", DataType::UInt16},
    {"INT16", DataType::Int16},
    {"INT32", DataType::Int32},
    {"INT64", DataType::Int64},
    {"STRING", DataType::String},
    {"BOOL", DataType::Bool},
    {"FLOAT16", DataType::Float16},
    {"DOUBLE", DataType::Float64},
    {"UINT32", DataType::UInt32},
    {"UINT64", DataType::UInt64},
    {"complex64"},
    {"complex128"},
    {"BFLOAT16", DataType::BFloat16},
    {"FLOAT8E4M3FN", DataType::Float8E4M3FN},
    {"FLOAT8E4M3FNUZ", DataType::Float8E4M3FNUZ},
    {"FLOAT8E5M2", DataType::Float8E5M2},
    {"FLOAT8E5M2FNUZ", DataType::Float8E5M2FNUZ},
    {"UINT4", DataType::UInt4},
    {"INT4", DataType::Int4},
    {"FLOAT4E2M1", DataType::Float4E2M1},
    {"FLOAT8E8M0", DataType::Float8E8M0},
    {"UINT2", DataType::UInt2},
    {"INT2", DataType::Int2},
    {"FLOAT6E2M3", DataType::Float6E2M3},
    {"FLOAT6E3M2", DataType::Float6E3M2},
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
    unsupported("{} tensors are not supported; use floats, integers, bools or strings", type_name(code));
  }
  return *type;
}

DataType to_data_type(std::string_view name) {
  const auto* found = std::ranges::find(kElementCodes, name, &ElementCode::name);
  if (found == std::end(kElementCodes)) {
    unsupported("{} is not the name of a type that is supported", quote(name));
  }
  return to_data_type(found - std::begin(kElementCodes));
}

std::string type_name(int64_t code) {
  const std::optional<DataType> type = find_data_type(code);
  return type             ? std::string(to_string(*type))
         : is_known(code) ? std::string(kElementCodes[code].name)
                          : text("type {}", code);
}

}  // namespace tercel::onnx
