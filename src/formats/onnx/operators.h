#pragma once

#include <span>
#include <string_view>

#include "formats/onnx/node.h"

namespace tercel::onnx {

/// An operator's name and its importer, which covers every version from opset 7 on.
struct Operator {
  using ImportOne = Value (*)(Builder& b, const OnnxNode& node);
  using ImportMany = Operands (*)(Builder& b, const OnnxNode& node);

  constexpr Operator(std::string_view op_type, ImportOne importer) : name(op_type), import_one(importer) {}
  constexpr Operator(std::string_view op_type, ImportMany importer) : name(op_type), import_many(importer) {}

  std::string_view name;
  ImportOne import_one = nullptr;
  ImportMany import_many = nullptr;
};

/// An operator of the standard domain, or null.
const Operator* find_operator(std::string_view name);

/// Stands for a call to any of the model's own functions.
const Operator& function_call_operator();

// The families, each in its file under operators/.

std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();

}  // namespace tercel::onnx
