#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/tflite/operands.h"
#include "formats/tflite/quantized_step.h"
#include "formats/tflite/tflite_node.h"

namespace tercel::tflite {

using Code = schema::BuiltinOperator;
using ImportOne = Value (*)(Builder& b, const TfliteNode& node);
using ImportMany = std::vector<Value> (*)(Builder& b, const TfliteNode& node);

struct OperatorImporter {
  Code code;
  std::variant<ImportOne, ImportMany> import;
  Scales scales = Scales::Applied;
  std::optional<size_t> plain_input = {};  ///< Indices or widths, which may have the type of quantized data.
  std::string_view custom_code = {};       ///< For Code::CUSTOM.

  /// Names a variant of the operator that cannot be imported, or returns nothing. It is asked before any shape is
  /// known.
  std::string_view (*obstacle)(const Step& step, const Subgraph& subgraph) = nullptr;
};

/// Null if there is none.
const OperatorImporter* find_importer(Code code, std::string_view custom_code);

/// Stands for any of the program's own operators.
const OperatorImporter& custom_importer();

/// Whether the operator can take a tensor that has this `opaque_type`.
bool takes_opaque_type(Code code, schema::TensorType type);

// The families, each in the file of its name.
using Family = std::span<const OperatorImporter>;
Family control_flow_operators();
Family convolution_operators();
Family detection_operators();
Family elementwise_operators();
Family indexing_operators();
Family movement_operators();
Family random_bit_operators();
Family random_operators();
Family recurrent_operators();
Family reduction_operators();
Family resize_operators();
Family resource_operators();
Family shape_operators();
Family slicing_operators();
Family spectrum_operators();
Family stablehlo_operators();

}  // namespace tercel::tflite
