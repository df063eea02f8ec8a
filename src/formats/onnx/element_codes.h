#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tercel/tensor.h"

namespace tercel::onnx {

/// The type for a value of TensorProto.DataType, if Tercel has it. It may be an edge type.
std::optional<DataType> find_data_type(int64_t code);

/// The same, but throws if there is none.
DataType to_data_type(int64_t code);

/// The same by the enumerator's name, such as "FLOAT".
DataType to_data_type(std::string_view name);

/// As in "complex64", for any code.
std::string type_name(int64_t code);

/// Tensors of these types are stored as they are, and computed on as float32.
constexpr bool is_half(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16;
}

}  // namespace tercel::onnx
