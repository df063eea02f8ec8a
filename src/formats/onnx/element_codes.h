#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tercel/tensor.h"

namespace tercel::onnx {

/// The type for a value of TensorProto.DataType, if Tercel has it.
std::optional<DataType> find_data_type(int64_t code);

/// The same, but throws if there is none.
DataType to_data_type(int64_t code);

/// A 4- or 2-bit integer type, which the file packs several to a byte. In memory, each takes a byte.
struct PackedType {
  DataType held_as;
  int bits;
};

std::optional<PackedType> find_packed_type(int64_t code);

/// As in "float8e5m2", for any code.
std::string type_name(int64_t code);

/// Tensors of these types are stored as they are, and computed on as float32.
constexpr bool is_half(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16;
}

}  // namespace tercel::onnx
