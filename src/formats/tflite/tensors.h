#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/tflite/file_views.h"
#include "tercel/sdk/constant.h"

namespace tercel::tflite {

/// real = (stored - zero_point) * scale. Both broadcast against the tensor.
struct Quantization {
  ConstantPtr scale;       ///< float32.
  ConstantPtr zero_point;  ///< int64, or null for zero.
};

struct TensorEntry {
  const schema::Tensor* table = nullptr;
  std::string_view name;
  DataType type = DataType::UInt8;
  ConstantPtr constant;  ///< Null unless the file gives the values.
  std::optional<Quantization> quantization;

  /// Why no operator can take this tensor, such as "string". If there is a reason, only the name is certain.
  std::string obstacle;
};

TensorEntry parse_tensor(const std::shared_ptr<const MappedFile>& file, const schema::Model& model,
                         const schema::Tensor& table, ReadBudget& budget);

/// Half-precision tensors are computed in float32.
constexpr DataType computed_type(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16 ? DataType::Float32 : type;
}

}  // namespace tercel::tflite
