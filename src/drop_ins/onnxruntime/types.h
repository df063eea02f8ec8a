#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drop_ins/onnxruntime/abi.h"
#include "tercel/model.h"

struct OrtTensorTypeAndShapeInfo {
  OrtElementType element_type = 0;
  std::optional<tercel::Shape> shape = tercel::Shape();
  std::vector<std::string> axis_names = {};
};

/// It is also the handle for a map's, a sequence's and an optional's type.
struct OrtTypeInfo {
  OrtValueKind kind = OrtValueKind::Tensor;
  OrtTensorTypeAndShapeInfo tensor = {};
  OrtElementType key_type = 0;
  std::shared_ptr<const OrtTypeInfo> contained = {};
};

namespace tercel::ort {

/// Both throw for a type of under 8 bits, which ONNX Runtime packs and Tercel does not.
DataType data_type_of(OrtElementType code);
OrtElementType element_type_of(DataType type);

OrtTypeInfo type_of(const TensorSpec& spec);
OrtTypeInfo type_of(const Tensor& value);

}  // namespace tercel::ort
