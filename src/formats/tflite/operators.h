#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/tflite/operands.h"
#include "formats/tflite/operators/qdq_adapter.h"
#include "formats/tflite/tflite_node.h"

namespace tercel::tflite {

using Code = schema::BuiltinOperator;
using ImportOne = Value (*)(Builder& b, const TfliteNode& node);
using ImportMany = std::vector<Value> (*)(Builder& b, const TfliteNode& node);

/// An importer's signature: the most operands, and the options, that it understands. An operator that has more is
/// refused when the file is loaded.
struct Reads {
  static constexpr size_t kAny = ~size_t{0};

  size_t inputs = 0;
  size_t outputs = 1;
  schema::BuiltinOptions options = schema::BuiltinOptions::NONE;
  schema::BuiltinOptions2 options_2 = schema::BuiltinOptions2::NONE;
  size_t intermediates = 0;
  std::span<const std::string_view> custom_keys = {};  ///< If the custom options are a FlexBuffer map.
  size_t custom_bytes = 0;                             ///< If they are not.

  constexpr Reads with_intermediates(size_t count) const {
    Reads more = *this;
    more.intermediates = count;
    return more;
  }
};

template <typename Options = void>
constexpr Reads reads(size_t inputs, size_t outputs = 1) {
  return {inputs, outputs, schema::BuiltinOptionsTraits<Options>::enum_value,
          schema::BuiltinOptions2Traits<Options>::enum_value};
}

struct OperatorImporter {
  Code code;
  std::variant<ImportOne, ImportMany> import;
  Reads reads;
  Scales scales = Scales::Applied;
  std::optional<size_t> plain_input = {};  ///< An input that is never dequantized: indices or pad widths.
  std::string_view custom_code = {};       ///< For Code::CUSTOM.

  /// If this use of the operator cannot be imported, returns the reason, such as "shuffled weights", and otherwise an
  /// empty string. It is called when the file is loaded, before any shape is known.
  std::string_view (*obstacle)(const ParsedOperator& op, const Subgraph& subgraph) = nullptr;

  std::optional<int32_t> only_version = {};  ///< For a custom operator whose versions differ in meaning.
};

/// Null if there is none.
const OperatorImporter* find_importer(Code code, std::string_view custom_code);

/// The newest version of an operator (OperatorCode.version) that its importer is known to implement.
int32_t newest_version(Code code);

/// The importer for any custom operator that the application has registered.
const OperatorImporter& custom_importer();

/// Whether the operator can take a tensor that has this `opaque_type`.
bool takes_opaque_type(Code code, schema::TensorType type);

// The families, each in the file of its name.
using Family = std::span<const OperatorImporter>;
Family control_flow_operators();
Family convolution_operators();
Family detection_operators();
Family elementwise_operators();
Family hash_table_operators();
Family indexing_operators();
Family mediapipe_operators();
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
