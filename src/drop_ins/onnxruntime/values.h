#pragma once

#include <optional>

#include "tercel/tensor.h"

/// Copies share their memory, as ONNX Runtime's values do.
struct OrtValue {
  std::optional<tercel::Tensor> held;  ///< Nothing for an empty optional.
};

namespace tercel::ort {

/// Throws unless the value is a tensor, of numbers or of strings.
const Tensor& tensor_in(const OrtValue& value);

/// Throws unless `target` has the type and the shape of `source`.
void copy_elements(const Tensor& source, const Tensor& target);

}  // namespace tercel::ort
