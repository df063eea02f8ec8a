#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/errors.h"
#include "core/string_table.h"
#include "formats/tflite/file_views.h"
#include "tercel/model.h"
#include "tercel/sdk/constant.h"

namespace tercel::tflite {

struct TensorEntry {
  const schema::Tensor* table = nullptr;
  std::string_view name;
  DataType type = DataType::UInt8;  ///< 4- and 2-bit integers are widened to bytes.
  ConstantPtr constant;             ///< Null unless the file gives the values.

  /// Its index in the model's state, if it keeps its value from run to run.
  std::optional<size_t> variable;

  /// "resource", "complex64" or "string", of which the first is held as int32 and the others as int64. Only the
  /// operators in `takes_opaque_type` accept one.
  std::string opaque_type;

  /// Why no operator can take this tensor, such as "variant". If this is not empty, only the name is reliable.
  std::string obstacle;

  bool holds_strings() const { return table->type() == schema::TensorType::STRING; }
};

TensorEntry parse_tensor(const std::shared_ptr<const ModelFile>& file, const schema::Model& model,
                         const schema::Tensor& table, ReadBudget& budget, StringTable& strings);

/// The `shape` field, which has a concrete default for each dynamic axis.
Shape declared_shape(const TensorEntry& tensor);

/// The type, and the `shape_signature`, in which dynamic axes are free.
TensorSpec describe_tensor(const TensorEntry& tensor, bool is_input);

/// Half-precision tensors are computed in float32.
constexpr DataType computed_type(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16 ? DataType::Float32 : type;
}

}  // namespace tercel::tflite
