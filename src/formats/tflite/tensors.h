#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/errors.h"
#include "formats/tflite/file_views.h"
#include "tercel/model.h"
#include "tercel/sdk/constant.h"

namespace tercel::tflite {

struct TensorEntry {
  const schema::Tensor* table = nullptr;
  std::string_view name;
  DataType type = DataType::UInt8;  ///< Packed integers are widened to bytes.
  ConstantPtr constant;             ///< Null unless the file gives the values.

  /// Its place in the model's state, if it keeps its value from run to run.
  std::optional<size_t> variable;

  /// "resource" or "complex64", for a tensor whose integers stand for something else. Few operators can take one.
  std::string opaque_type;

  /// Why no operator can take this tensor, such as "string". If there is a reason, only the name is certain.
  std::string obstacle;
};

TensorEntry parse_tensor(const std::shared_ptr<const ModelFile>& file, const schema::Model& model,
                         const schema::Tensor& table, ReadBudget& budget);

/// The file's default, which has no free axis.
Shape declared_shape(const TensorEntry& tensor);

/// The type, and the shape with its free axes.
TensorSpec describe_tensor(const TensorEntry& tensor, bool is_input);

/// Half-precision tensors are computed in float32.
constexpr DataType computed_type(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16 ? DataType::Float32 : type;
}

}  // namespace tercel::tflite
